// The layout of the tree's boxes. A node has 32 children, and level 0 has the tiles' boxes. For each 32 nodes and
// each column there are 32 lows and then 32 highs. The levels follow each other, up to the one with at most 32 nodes.
#pragma once
#include "common.cuh"

__device__ constexpr u32 tree_columns(u32 columns) { return columns < TREE_COLUMNS ? columns : TREE_COLUMNS; }

__device__ __forceinline__ u64 box_place(u32 node, u32 column, u32 columns) {
  return ((u64)(node / 32) * columns + column) * 64 + node % 32;
}
