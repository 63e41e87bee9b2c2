// Gives a block of left positions its candidates, and weighs blocks by them. Compiled for bound.cuh, for TREE with its
// BOX_COLUMNS, and for ROUNDS: a scan of part of the right rows, with a radius for each left row.
#pragma once
#include "bound.cuh"
#include "conditions.cuh"
#include "grid.cuh"
#include "tree.cuh"

// What turns a row's radius into a limit on its products, under a SCORED metric. scores.cu explains it.
struct Scores {
  const float2* aims;     // for each padded left position: its radius and its shift
  const float2* weights;  // for each 128 right positions: the least and the largest
  float base;
  float gain, cap;  // from how far apart rows are to what that takes from their product, and the most that it can take
  int width;        // of BITS: the product of equal rows
};

struct Index {
  Grid grid;
  Bound bound;
  const float* radii;
  u32 from, to;
  Conditions conditions;
  Scores scores;
};

// Calls `visit(start, end)`, from the whole warp and in ascending order, for each range of the right positions `from..to` that can
// match the left positions `first..end`. `visit` may raise `from`.
template <class Visit>
__device__ __forceinline__ void for_each_range(const Index& index, const Layout& left, u32 first, u32 end,
                                               const Layout& right, u32& from, u32 to, Visit visit) {
#if !TREE && !ROUNDS
  if (index.grid.count > 0) {
    return for_each_cell<PERIODIC>(index.grid, left, first, end, right, min(from, to), to, visit);
  }
#endif
  if (ROUNDS) from = max(from, index.from), to = min(to, index.to);
  if (SIZED) {
    uint2 all = make_uint2(~0u, 0);
    for (u32 position = first + lane_index(); position < end; position += 32) {
      all.x = min(all.x, left.spans[position].x), all.y = max(all.y, left.spans[position].y);
    }
    from = max(from, least_in_warp(all.x)), to = min(to, ~least_in_warp(~all.y));
  } else if (left.spans) {
    from = max(from, left.spans[first].x), to = min(to, left.spans[end - 1].y);
  }
  if (from >= to) return;
#if !TREE
  visit(from, to);
#else
  // Lane c keeps column c of the block's box. Lane l keeps level l's children that are still to be visited.
  const u32 lane = lane_index();
  real low = infinity(), high = -infinity(), furthest = 0;
  for (u32 tile = first / TILE; tile * TILE < end && lane < BOX_COLUMNS; tile++) {
    low = fmin(low, left.boxes[box_place(tile, lane, BOX_COLUMNS)]);
    high = fmax(high, left.boxes[box_place(tile, lane, BOX_COLUMNS) + 32]);
  }
  for (u32 c = 0; c < BOX_COLUMNS; c++) furthest = add_difference(furthest, __shfl_sync(WARP, fmax(-low, high), c));
  const real limit = index.bound.limits(furthest).maybe;
  const Levels levels(right.count);

  for (u32 level = levels.top, parent = 0, waiting = 0;;) {
    const u32 node = parent * 32 + lane, shift = 5 * (level + 1);
    const bool exists = (u64)node << shift < to && (u64)(node + 1) << shift > from;
    const real* box = levels.box(right, level, node, BOX_COLUMNS);
    real total = 0;
#pragma unroll
    for (u32 c = 0; c < BOX_COLUMNS; c++) {
      total = add_difference(total, gap_to(right, box, c, __shfl_sync(WARP, low, c), __shfl_sync(WARP, high, c)));
    }
    u32 children = __ballot_sync(WARP, exists && total <= limit);
    while (level == 0 && children) {
      const u32 rest = children & (children + (children & -children));
      const u32 start = (parent * 32 + __ffs(children) - 1) * TILE;
      visit(max(start, from), min(start + __popc(children ^ rest) * TILE, to));
      children = rest;
    }
    for (; !children; parent /= 32) {
      if (level == levels.top) return;
      children = __shfl_sync(WARP, waiting, ++level);
    }
    parent = parent * 32 + take_bit(children);
    if (lane == level) waiting = children;
    level--;
  }
#endif
}

// One warp counts each block's candidates. The key falls as the load rises, and is coarse, so that a stable sort
// leaves neighbouring blocks together. `loads` counts the blocks that have each of the first 20 keys.
extern "C" __global__ void weigh_blocks(const __grid_constant__ Index index, Layout left, Layout right, Blocks cut,
                                        u32 blocks, u32 mirrored, u64* keys, u32* order, u32* loads) {
  const u64 block = thread_index() / 32;
  if (block >= blocks) return;
  const u32 first = cut.start(block);
  u32 load = 0, from = mirrored ? first + 1 : 0;
  for_each_range(index, left, first, cut.start(block + 1), right, from, right.count,
                 [&](u32 start, u32 end) { load += end - start; });
  if (lane_index() == 0) {
    keys[block] = __clz(load | 1023);
    order[block] = block;
    if (__clz(load) < 20) atomicAdd(&loads[__clz(load)], 1u);
  }
}
