// The tree search for the nearest rows, as in cpu/nearest/walk.rs. A warp leads a tile of left rows through the tree,
// nearest boxes first. Each lane keeps its row's best neighbours in a heap, by reference distance, and the worst of
// them is its radius. Compiled for BOX_COLUMNS and the macros of its headers.
#include "nearest.cuh"
#include "quota.cuh"
#include "reference.cuh"
#include "sums.cuh"
#include "tree.cuh"

// Enough for 2^31 rows.
constexpr u32 MOST_LEVELS = 6;
// The row of a placeholder, which ranks after every row at its distance.
constexpr u32 NONE = ~0u;

// Replaces the worst of a heap of `size` entries, and returns the new worst.
__device__ __forceinline__ Neighbour replace_worst(const List& heap, u32 size, Neighbour entry) {
  Neighbour worst = entry;
  u32 place = 0;
  for (u32 child = 1; child < size; child = 2 * place + 1) {
    Neighbour larger = heap.get(child);
    const Neighbour second = heap.get(min(child + 1, size - 1));
    if (larger.before(second)) larger = second, child++;
    if (!entry.before(larger)) break;
    if (place == 0) worst = larger;
    heap.set(place, larger);
    place = child;
  }
  heap.set(place, entry);
  return worst;
}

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

// The largest reference distance to `count` right rows of a span, around the leaf that is reached by always taking the nearest
// box. Called by the whole warp.
__device__ __forceinline__ double seed(const Levels& levels, const Layout& right, const Reference& reference,
                                       const OwnRow& own, u32 row, uint2 span, u32 count) {
  const bool has_enough = span.y - span.x >= count;
  u32 node = 0;
  for (u32 level = levels.top + 1; level-- > 0;) {
    const real* boxes = levels.box(right, level, node * 32, BOX_COLUMNS);
    if (!has_enough) continue;
    const u32 shift = 5 * (level + 1), first = node * 32, last = min(first + 31, (span.y - 1) >> shift);
    real nearest = infinity();
    for (u32 child = max(first, span.x >> shift); child <= last; child++) {
      const real gaps = gaps_from_row(right, boxes + child - first, own);
      if (gaps < nearest) nearest = gaps, node = child;
    }
  }
  if (!has_enough) return infinity();
  const u32 start = min(max(node * TILE + TILE / 2, span.x + count / 2) - count / 2, span.y - count);
  double furthest = 0;
#pragma unroll 1
  for (u32 i = 0; i < count; i++) furthest = fmax(furthest, reference.distance(row, right.rows[start + i]));
  return furthest;
}

// A block is one warp. Its heaps take `heap_size` doubles, in `heaps` or, if that is null, in shared memory.
extern "C" __global__ void __launch_bounds__(32)
    walk(Nearest nearest, Layout left, Layout right, Reference reference, Bound bound, double* heaps, u64 heap_size, u32* next,
         Quota quota, Totals* totals) {
  extern __shared__ double shared[];
  const u32 lane = lane_index(), width = min(left.count, (u64)TILE), size = nearest.sought;
  double* room = heaps ? heaps + blockIdx.x * heap_size : shared;
  const List heap = {room + lane, (u32*)(room + (u64)width * size) + lane, width};
  const Levels levels(right.count);
  const u32 blocks = (left.count + TILE - 1) / TILE;
  Meter meter;
  u64 evaluated = 0, measured = 0;
  for (;;) {
    const u32 block = __shfl_sync(WARP, lane == 0 ? atomicAdd(next, 1u) : 0, 0);
    if (block >= blocks) break;
    const bool active = block * TILE + lane < left.count;
    const u32 position = block * TILE + (active ? lane : 0), row = left.rows[position];
    const OwnRow own(left, position);
    Neighbour worst = {nearest.eps, NONE};
    const uint2 span = left.spans ? left.spans[position] : make_uint2(0, right.count);
    const uint2 spans = make_uint2(least_in_warp(span.x), ~least_in_warp(~span.y));
    if (left.rows != right.rows) {
      worst.distance = fmin(worst.distance, seed(levels, right, reference, own, row, span, size + nearest.drops_own));
    }
    for (u32 i = 0; active && i < size; i++) heap.set(i, worst);
    real limit, largest;
    auto shrink = [&] {
      limit = active ? bound.largest_sum(nearest.radius_for(worst.distance), own.total) : -1;
      largest = most_in_warp(fmax(limit, (real)0));
    };
    shrink();

    // Lane c keeps column c of the block's box. For each level, lane i keeps the gaps from that box to child i, and those
    // from the box's centre, which become infinite once the child is done with.
    const real* own_box = left.boxes + box_place(block, min(lane, (u32)BOX_COLUMNS - 1), BOX_COLUMNS);
    const real low = own_box[0], high = own_box[32];
    const real done = infinity();
    real gaps[MOST_LEVELS], keys[MOST_LEVELS];
    u32 level = levels.top, parent = 0;
    for (bool entered = true;;) {
      const real* boxes = levels.box(right, level, parent * 32, BOX_COLUMNS);
      if (entered) {
        real from_box = 0, from_centre = 0;
#pragma unroll
        for (u32 c = 0; c < BOX_COLUMNS; c++) {
          const real a = __shfl_sync(WARP, low, c), b = __shfl_sync(WARP, high, c);
          from_box = add_difference(from_box, gap_to(right, boxes + lane, c, a, b));
          from_centre = add_difference(from_centre, gap_to(right, boxes + lane, c, (a + b) / 2, (a + b) / 2));
        }
        gaps[level] = from_box;
        keys[level] = holds(level, parent * 32 + lane, spans) ? from_centre : done;
        entered = false;
      }
      const real own_key = gaps[level] <= largest ? keys[level] : done, key = least_in_warp(own_key);
      if (key == done) {
        if (level++ == levels.top) break;
        parent /= 32;
        continue;
      }
      const u32 child = __ffs(__ballot_sync(WARP, own_key == key)) - 1, node = parent * 32 + child;
      if (lane == child) keys[level] = done;
      if (!__any_sync(WARP, gaps_from_row(right, boxes + child, own) <= limit && holds(level, node, span))) continue;
      if (level > 0) {
        level--, parent = node, entered = true;
        continue;
      }

      if (meter.stops(quota, evaluated, 0, measured, next, blocks, totals)) break;
      real sums[TILE] = {};
      evaluated += active ? TILE : 0;
      if (!own.reaches(right, node, limit, sums)) continue;
      for (u32 mask = at_most(sums, limit) & inside(node * TILE, span.x, span.y); mask;) {
        const u32 other = right.rows[node * TILE + take_bit(mask)];
        const Neighbour entry = {reference.distance(row, other), other};
        measured++;
        if (entry.before(worst) && !(nearest.drops_own && other == row)) worst = replace_worst(heap, size, entry);
      }
      shrink();
    }

    const List list = nearest.list(row);
    for (u32 rest = active ? size : 0; rest-- > 0;) {
      list.set(rest, worst.row == NONE ? nearest.missing() : worst);
      worst = replace_worst(heap, rest, heap.get(rest));
    }
  }
  add_from_warp(&totals->evaluated, evaluated);
  add_from_warp(&totals->rechecked, measured);
}
