// The sets of positions that matches have connected so far. cpu/links.rs explains them, and data/forest.rs the union-find.
#pragma once
#include "common.cuh"

constexpr u32 NO_SET = ~0u;

struct Sets {
  const u32* counts;  // of the matches that were seen
  u32* parents;
  const u32* ahead;  // for each solid tile, the end of its run; otherwise 0
  u64 degree;

  __device__ bool is_core(u32 position) const { return counts[position] >= degree; }

  // Other blocks change it meanwhile. What this one's cache has may be an earlier parent, which is still of the same set.
  __device__ u32 parent(u32 position) const { return __ldca(parents + position); }

  // The root, or a position that was the root not long ago.
  __device__ u32 root(u32 position) const {
    for (;;) {
      const u32 next = parent(position), above = parent(next);
      if (next == above) return next;
      parents[position] = above;
      position = above;
    }
  }

  __device__ u32 unite(u32 a, u32 b) const {
    for (a = root(a), b = root(b); a != b;) {
      const u32 low = min(a, b), high = max(a, b), found = atomicCAS(&parents[high], high, low);
      if (found == high) return low;
      a = low, b = root(found);
    }
    return a;
  }
};
