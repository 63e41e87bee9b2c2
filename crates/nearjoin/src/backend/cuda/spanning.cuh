// The state of Borůvka's algorithm on the card. spanning.rs explains it.
#pragma once
#include "common.cuh"

// In place of a row or a component.
constexpr u32 NO_ROW = ~0u;

// As in data/edge.rs.
struct Edge {
  u64 key, rows;

  static __device__ __forceinline__ Edge none() { return {~0ull, ~0ull}; }
  static __device__ __forceinline__ Edge between(u64 key, u32 row, u32 other) {
    return other == NO_ROW ? none() : Edge{key, (u64)min(row, other) << 32 | max(row, other)};
  }
  static __device__ __forceinline__ u64 key_of(double weight) { return __double_as_longlong(weight + 0.0); }
  static __device__ __forceinline__ double weight_of(u64 key) { return __longlong_as_double(min(key, 0x7ffull << 52)); }

  __device__ __forceinline__ bool before(const Edge& other) const { return key < other.key || (key == other.key && rows < other.rows); }
};

// An edge for each row.
struct RowEdges {
  u64* keys;
  u32* others;

  __device__ __forceinline__ Edge get(u32 row) const { return Edge::between(keys[row], row, others[row]); }
  __device__ __forceinline__ void set(u32 row, u64 key, u32 other) const { keys[row] = key, others[row] = other; }
};

__device__ __forceinline__ void lower(u64* slot, u64 value) {
  if (value < *(volatile u64*)slot) atomicMin(slot, value);
}

// Each array has an entry for every row. A component is known by one of its rows, its root.
struct Forest {
  double* cores;
  u32* components;
  RowEdges nexts, horizons;
  u64 *first_keys, *first_rows;  // at a root. One that has joined another keeps the edge by which it did.
  u32* waits;                    // at a root
  bool* in_doubt;
  u64 rows;

  __device__ __forceinline__ Edge first(u32 root) const { return {first_keys[root], first_rows[root]}; }

  // Takes an edge that leads out of the row's component.
  __device__ __forceinline__ void offer(u32 row, u64 key, u32 other) const {
    if (Edge::between(key, row, other).before(nexts.get(row))) nexts.set(row, key, other);
  }
};
