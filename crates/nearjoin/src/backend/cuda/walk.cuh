// Leads a tile of left rows through the tree, nearest boxes first. Compiled for BOX_COLUMNS and the macros of its headers.
#pragma once
#include "sums.cuh"
#include "tree.cuh"

// Enough for 2^31 rows.
constexpr u32 MOST_LEVELS = 6;

// Whether a node of some level holds any of a span of positions.
__device__ __forceinline__ bool holds(u32 level, u32 node, uint2 span) {
  const u32 shift = 5 * (level + 1);
  return span.x < span.y && span.x >> shift <= node && node <= (span.y - 1) >> shift;
}

__device__ __forceinline__ real gaps_from_row(const Layout& right, const real* box, const OwnRow& own) {
  real total = 0;
#pragma unroll
  for (u32 c = 0; c < BOX_COLUMNS; c++) total = add_difference(total, gap_to(right, box, c, own.value(c), own.value(c)));
  return total;
}

// Calls `visit(tile)` from the whole warp for each right tile that a lane may reach, until that returns false. `visit` may lower
// `limit`, which is negative in an idle lane. The whole warp asks whether it `skips(level, node)`, each lane of another node.
template <class Skips, class Visit>
__device__ __forceinline__ void for_each_tile(const Levels& levels, const Layout& right, const real* own_box, const OwnRow& own,
                                              uint2 span, const real& limit, Skips skips, Visit visit) {
  // Lane c keeps column c of the block's box. For each level, lane i keeps the gaps from that box to child i, and those
  // from the box's centre, which become infinite once the child is done with.
  const real low = own_box[0], high = own_box[32], done = infinity();
  const uint2 spans = make_uint2(least_in_warp(span.x), ~least_in_warp(~span.y));
  real gaps[MOST_LEVELS], keys[MOST_LEVELS], largest = most_in_warp(fmax(limit, (real)0));
  u32 level = levels.top, parent = 0;
  for (bool entered = true;;) {
    const real* boxes = levels.box(right, level, parent * 32, BOX_COLUMNS);
    if (entered) {
      real from_box = 0, from_centre = 0;
#pragma unroll
      for (u32 c = 0; c < BOX_COLUMNS; c++) {
        const real a = __shfl_sync(WARP, low, c), b = __shfl_sync(WARP, high, c);
        from_box = add_difference(from_box, gap_to(right, boxes + lane_index(), c, a, b));
        from_centre = add_difference(from_centre, gap_to(right, boxes + lane_index(), c, (a + b) / 2, (a + b) / 2));
      }
      gaps[level] = from_box;
      const u32 node = parent * 32 + lane_index();
      keys[level] = !skips(level, node) && holds(level, node, spans) ? from_centre : done;
      entered = false;
    }
    const real own_key = gaps[level] <= largest ? keys[level] : done, key = least_in_warp(own_key);
    if (key == done) {
      if (level++ == levels.top) return;
      parent /= 32;
      continue;
    }
    const u32 child = __ffs(__ballot_sync(WARP, own_key == key)) - 1, node = parent * 32 + child;
    if (lane_index() == child) keys[level] = done;
    if (!__any_sync(WARP, gaps_from_row(right, boxes + child, own) <= limit && holds(level, node, span))) continue;
    if (level > 0) {
      level--, parent = node, entered = true;
      continue;
    }
    if (!visit(node)) return;
    largest = most_in_warp(fmax(limit, (real)0));
  }
}
