// The layout of the tree's boxes. A node has 32 children, and level 0 has the tiles' boxes. For each 32 nodes and
// each column there are 32 lows and then 32 highs. The levels follow each other, up to the one with at most 32 nodes.
#pragma once
#include "common.cuh"

__device__ constexpr u32 tree_columns(u32 columns) { return columns < TREE_COLUMNS ? columns : TREE_COLUMNS; }

__device__ __forceinline__ u64 box_place(u32 node, u32 column, u32 columns) {
  return ((u64)(node / 32) * columns + column) * 64 + node % 32;
}

// The levels of a tree over `count` rows.
struct Levels {
  // Lane l keeps the first node of level l.
  u32 top = 0, start = 0;

  __device__ __forceinline__ Levels(u64 count) {
    for (u32 nodes = (count + TILE - 1) / TILE; nodes > 32; nodes = (nodes + 31) / 32) {
      if (lane_index() > top++) start += (nodes + 31) / 32 * 32;
    }
  }

  // A node's place among those of all levels. Called by the whole warp, for one level.
  __device__ __forceinline__ u32 place(u32 level, u32 node) const { return __shfl_sync(WARP, start, level) + node; }

  // A node's low in column c is at `[c * 64]`, and its high 32 further on. Called by the whole warp, for one level.
  __device__ __forceinline__ const real* box(const Layout& layout, u32 level, u32 node, u32 columns) const {
    return layout.boxes + box_place(place(level, node), 0, columns);
  }
};
