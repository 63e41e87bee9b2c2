// DBSCAN over the lists of all rows, with a thread for each row. dbscan/forest.rs explains the union-find.
#include "common.cuh"

constexpr u32 OUTSIDE = ~0u;

struct Graph {
  const u32* lists;
  const u64* offsets;
  u32* parents;
  u64 rows;

  // Other blocks change it meanwhile.
  __device__ u32 parent(u32 row) const { return ((volatile u32*)parents)[row]; }

  __device__ u32 root(u32 row) const {
    for (;;) {
      const u32 next = parent(row), above = parent(next);
      if (next == above) return next;
      ((volatile u32*)parents)[row] = above;
      row = above;
    }
  }

  __device__ u32 unite(u32 a, u32 b) const {
    for (;;) {
      a = root(a), b = root(b);
      if (a == b || atomicCAS(&parents[max(a, b)], max(a, b), min(a, b)) == max(a, b)) return min(a, b);
    }
  }
};

extern "C" __global__ void plant(Graph graph, u64 min_samples, bool* core) {
  const u64 row = thread_index();
  if (row >= graph.rows) return;
  core[row] = graph.offsets[row + 1] - graph.offsets[row] + 1 >= min_samples;
  graph.parents[row] = core[row] ? row : OUTSIDE;
}

extern "C" __global__ void unite(Graph graph, const bool* core) {
  const u64 row = thread_index();
  if (row >= graph.rows || !core[row]) return;
  u32 root = row;
  for (u64 at = graph.offsets[row]; at < graph.offsets[row + 1]; at++) {
    const u32 other = graph.lists[at];
    if (other < row && core[other] && graph.parent(other) != root) root = graph.unite(root, other);
  }
}

extern "C" __global__ void mark_roots(Graph graph, u32* marks) {
  if (thread_index() < graph.rows) marks[thread_index()] = graph.parents[thread_index()] == thread_index();
}

// `numbers` has the roots before each row. Noise is the largest label without its sign.
extern "C" __global__ void label(Graph graph, const bool* core, const u64* numbers, u32* labels) {
  const u64 row = thread_index();
  if (row >= graph.rows) return;
  u32 label = core[row] ? numbers[graph.root(row)] : ~0u;
  for (u64 at = graph.offsets[row]; !core[row] && at < graph.offsets[row + 1]; at++) {
    if (core[graph.lists[at]]) label = min(label, (u32)numbers[graph.root(graph.lists[at])]);
  }
  labels[row] = label;
}
