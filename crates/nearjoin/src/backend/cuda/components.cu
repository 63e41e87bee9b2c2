// Connects the rows of a self-join from its settled records, and labels them. Compiled for SPREAD. `firsts` has a row as its
// complement, so that 0 is none and the first row is the largest.
#include "work.cuh"

// Calls `visit` with each right position of a record, and returns the mask of those for which that is false.
template <class Visit>
__device__ __forceinline__ u32 for_each_match(uint4 record, Visit visit) {
  u32 left_over = 0;
  while (record.z) {
    const u32 bit = take_bit(record.z);
    left_over |= (u32)!visit(record.y + step_of(bit)) << bit;
  }
  return left_over;
}

// Unites the matches between core rows, and takes them out of their records. Counts the records that have others.
extern "C" __global__ void link(uint4* records, u64 count, Sets sets, u64* kept) {
  uint4 record = thread_index() < count ? records[thread_index()] : make_uint4(0, 0, 0, 0);
  if (record.z && sets.is_core(record.x)) {
    u32 root = record.x;
    records[thread_index()].z = record.z = for_each_match(record, [&](u32 other) {
      if (!sets.is_core(other)) return false;
      if (sets.parent(other) != root) root = sets.unite(root, other);
      return true;
    });
  }
  const u32 keepers = __syncthreads_count(record.z != 0);
  if (threadIdx.x == 0 && keepers) atomicAdd(kept, (u64)keepers);
}

extern "C" __global__ void keep(const uint4* records, u64 count, u64* filled, uint4* kept) {
  const uint4 record = thread_index() < count ? records[thread_index()] : make_uint4(0, 0, 0, 0);
  const u32 keepers = __ballot_sync(WARP, record.z);
  const u64 start = __shfl_sync(WARP, lane_index() == 0 && keepers ? atomicAdd(filled, (u64)__popc(keepers)) : 0, 0);
  if (record.z) kept[start + __popc(keepers & ((1u << lane_index()) - 1))] = record;
}

// A warp finds the root of each tile that is solid.
extern "C" __global__ void find_solid(Sets sets, u32 count, u32* roots) {
  const u64 position = thread_index();
  if (position / TILE * TILE >= count) return;
  const u32 root = position < count && sets.is_core(position) ? sets.root(position) : NO_SET;
  const bool is_solid = __all_sync(WARP, root == __shfl_sync(WARP, root, 0));
  if (lane_index() == 0) roots[position / TILE] = is_solid ? root : NO_SET;
}

extern "C" __global__ void mark_runs(const u32* roots, u32 tiles, u32* starts) {
  const u64 tile = thread_index();
  if (tile < tiles) starts[tile] = tile == 0 || roots[tile] != roots[tile - 1];
}

// `before` has the runs that start before each tile.
extern "C" __global__ void end_runs(const u32* roots, const u64* before, u32 tiles, u32* ahead) {
  const u64 tile = thread_index();
  if (tile < tiles) ahead[tile] = roots[tile] == NO_SET ? 0 : first_at_least(before, tile + 1, tiles + 1, before[tile + 1] + 1) - 1;
}

__device__ __forceinline__ void offer(u32* first, u32 value) {
  if (value > *(volatile u32*)first) atomicMax(first, value);
}

// Gives each root the first row of its set.
extern "C" __global__ void find_firsts(Sets sets, Layout layout, u32* firsts) {
  const u64 position = thread_index();
  if (position < layout.count && sets.is_core(position)) offer(&firsts[sets.root(position)], ~layout.rows[position]);
}

// Hands that on to the rest of the set, and marks the row.
extern "C" __global__ void spread_firsts(Sets sets, Layout layout, u32* firsts, u32* marks) {
  const u64 position = thread_index();
  if (position >= layout.count || !sets.is_core(position)) return;
  const u32 root = sets.root(position);
  if (root == position) marks[~firsts[root]] = 1;
  else firsts[position] = firsts[root];
}

// No match in these records is between two core rows.
extern "C" __global__ void attach(const uint4* records, u64 count, Sets sets, u32* firsts) {
  if (thread_index() >= count || !records[thread_index()].z) return;
  const uint4 record = records[thread_index()];
  const bool is_core = sets.is_core(record.x);
  for_each_match(record, [&](u32 other) {
    if (is_core) offer(&firsts[other], firsts[record.x]);
    else if (sets.is_core(other)) offer(&firsts[record.x], firsts[other]);
    return true;
  });
}

extern "C" __global__ void clear_labels(int* labels, u32 rows) {
  if (thread_index() < rows) labels[thread_index()] = -1;
}

// `numbers` has the marks before each row. All rows start as noise.
extern "C" __global__ void label(Sets sets, Layout layout, const u32* firsts, const u64* numbers, int* labels, bool* core) {
  const u64 position = thread_index();
  if (position >= layout.count || !firsts[position]) return;
  labels[layout.rows[position]] = numbers[~firsts[position]];
  if (sets.is_core(position)) core[layout.rows[position]] = true;
}
