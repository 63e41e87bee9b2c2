// Builds the tree of index/tree.rs level by level. A node is cut where half of its `size` positions lie below, so no level
// needs a sort: large nodes are parted by a histogram, and a block does all the rest of a chunk in shared memory.
// Compiled for CHUNK, BINS and DOUBLE. `groups` has the group at each position, or is null.
#include "frame.cuh"
#include "tree.cuh"

// The positions that the split of a node parts: those in the group that it cuts through, if it cuts through any.
__device__ __forceinline__ uint2 parted_by(const u64* groups, u32 first, u64 size, u32 count) {
  if (first + size / 2 >= count) return make_uint2(first, first);
  const u32 middle = first + size / 2, end = min(first + size, (u64)count);
  if (!groups) return make_uint2(first, end);
  const u32 start = first_at_least(groups, first, middle, groups[middle]);
  return make_uint2(start, start == middle ? start : first_at_least(groups, middle, end, groups[middle] + 1));
}

// What a lane knows of its node: the column that varies most, one sampled value there, and its rank among the warp's.
struct Sampled {
  u32 column, rank;
  real value;
};

// Called by the whole warp.
__device__ __forceinline__ Sampled sample_node(const Frame& frame, const u32* rows, u64 length) {
  const u32 row = rows[lane_index() * length / 32];
  real widest = -1;
  Sampled own = {};
  for (u32 c = 0; c < tree_columns(frame.table.columns); c++) {
    const real value = frame.working(row, c), offset = value - __shfl_sync(WARP, value, 0);
    real sum = offset, squares = offset * offset;
    for (u32 step = 16; step > 0; step /= 2) {
      sum += __shfl_xor_sync(WARP, sum, step);
      squares += __shfl_xor_sync(WARP, squares, step);
    }
    const real spread = __shfl_sync(WARP, squares - sum / 32 * sum, 0);
    if (spread > widest) widest = spread, own.column = c, own.value = value;
  }
  for (u32 lane = 0; lane < 32; lane++) {
    const real other = __shfl_sync(WARP, own.value, lane);
    own.rank += other < own.value || (other == own.value && lane < lane_index());
  }
  return own;
}

// A node of more than one chunk. It starts as zeros.
struct Node {
  u32 start, end;  // of the positions that are parted
  u32 column;
  u32 moved[3];     // rows below the bin of the cut, in it and above it
  real marks[32];  // sampled values, ascending
  u32 counts[BINS];
};

extern "C" __global__ void choose_splits(Frame frame, const u64* groups, const u32* rows, u32 count, u64 size, Node* nodes) {
  const u64 node = thread_index() / 32, first = node * size;
  if (first >= count) return;
  const uint2 parted = parted_by(groups, first, size, count);
  if (parted.x == parted.y) return;
  const Sampled own = sample_node(frame, rows + parted.x, parted.y - parted.x);
  nodes[node].marks[own.rank] = own.value;
  if (lane_index() == 0) nodes[node].start = parted.x, nodes[node].end = parted.y, nodes[node].column = own.column;
}

// Each mark has a bin for the values equal to it, and 31 for those up to the next. So the bins are about equally full at any
// scale.
__device__ __forceinline__ u32 bin_of(const real* marks, real value) {
  if (value < marks[0]) return 0;
  u32 mark = 0;
  for (u32 step = 16; step > 0; step /= 2) mark += marks[mark + step] <= value ? step : 0;
  const real share = mark == 31 ? 0 : (value - marks[mark]) / (marks[mark + 1] - marks[mark]);
  return 1 + 32 * mark + (value == marks[mark] ? 0 : 1 + min((u32)(share * 31), 30u));
}

// This and the next have a block for each chunk.
extern "C" __global__ void bin_rows(Frame frame, const u32* rows, u64 size, Node* nodes, unsigned short* bins) {
  __shared__ real marks[32];
  __shared__ u32 counts[BINS];
  Node& node = nodes[blockIdx.x * CHUNK / size];
  const u32 first = max(blockIdx.x * CHUNK, node.start), end = min((blockIdx.x + 1) * CHUNK, node.end);
  if (first >= end) return;
  if (threadIdx.x < 32) marks[threadIdx.x] = node.marks[threadIdx.x];
  for (u32 bin = threadIdx.x; bin < BINS; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  const u32 column = node.column;
#pragma unroll 4
  for (u32 at = first + threadIdx.x; at < end; at += blockDim.x) {
    const u32 bin = bin_of(marks, frame.working(rows[at], column));
    bins[at] = bin;
    atomicAdd(&counts[bin], 1u);
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < BINS; bin += blockDim.x) {
    if (counts[bin]) atomicAdd(&node.counts[bin], counts[bin]);
  }
}

extern "C" __global__ void part_rows(const u32* rows, u32 count, u64 size, Node* nodes, const unsigned short* bins, u32* parted) {
  __shared__ u32 cut, starts[3], sizes[3];
  const u32 chunk = blockIdx.x * CHUNK, chunk_end = min(chunk + CHUNK, count);
  Node& node = nodes[chunk / size];
  const u32 first = max(chunk, node.start), end = min(chunk_end, node.end);
  for (u32 at = chunk + threadIdx.x; at < chunk_end; at += blockDim.x) {
    if (at < first || at >= end) parted[at] = rows[at];
  }
  if (first >= end) return;
  if (threadIdx.x < 32) {
    const u32* counts = node.counts + threadIdx.x * (BINS / 32);
    u32 own = 0;
    for (u32 i = 0; i < BINS / 32; i++) own += counts[i];
    u32 through = own;
    for (u32 step = 1; step < 32; step *= 2) {
      const u32 earlier = __shfl_up_sync(WARP, through, step);
      if (threadIdx.x >= step) through += earlier;
    }
    const u32 middle = chunk / size * size + size / 2 - node.start;
    u32 before = through - own, i = 0;
    if (before <= middle && middle < through) {
      while (before + counts[i] <= middle) before += counts[i++];
      cut = threadIdx.x * (BINS / 32) + i;
      starts[0] = 0, starts[1] = before, starts[2] = before + counts[i];
      sizes[0] = sizes[1] = sizes[2] = 0;
    }
  }
  __syncthreads();
  u32 below = 0, within = 0, above = 0;
  for (u32 at = first + threadIdx.x; at < end; at += blockDim.x) {
    below += bins[at] < cut, within += bins[at] == cut, above += bins[at] > cut;
  }
  below = atomicAdd(&sizes[0], below), within = atomicAdd(&sizes[1], within), above = atomicAdd(&sizes[2], above);
  __syncthreads();
  if (threadIdx.x < 3) starts[threadIdx.x] += node.start + atomicAdd(&node.moved[threadIdx.x], sizes[threadIdx.x]);
  __syncthreads();
  below += starts[0], within += starts[1], above += starts[2];
  for (u32 at = first + threadIdx.x; at < end; at += blockDim.x) {
    parted[bins[at] < cut ? below++ : bins[at] == cut ? within++ : above++] = rows[at];
  }
}

// A block of CHUNK / 8 threads splits a chunk down to its tiles.
extern "C" __global__ void __launch_bounds__(CHUNK / 8) split_chunks(Frame frame, const u64* groups, u32* all_rows, u32 count) {
  constexpr u32 THREADS = CHUNK / 8;
  __shared__ u32 rows[CHUNK], keys[CHUNK], columns[CHUNK / TILE];
  __shared__ real pivots[CHUNK / TILE];
  __shared__ uint2 parts[CHUNK / TILE];
  const u32 first = blockIdx.x * CHUNK, length = min(count - first, (u32)CHUNK);
  for (u32 i = threadIdx.x; i < length; i += THREADS) rows[i] = all_rows[first + i];
  __syncthreads();
  for (u32 size = CHUNK; size > TILE; size /= 2) {
    if (length <= size / 2) continue;
    for (u32 node = threadIdx.x / 32; node * size < length; node += THREADS / 32) {
      const uint2 parted = parted_by(groups ? groups + first : groups, node * size, size, length);
      if (lane_index() == 0) parts[node] = parted;
      if (parted.x == parted.y) continue;
      const Sampled own = sample_node(frame, rows + parted.x, parted.y - parted.x);
      if (own.rank == 32 * (node * size + size / 2 - parted.x) / (parted.y - parted.x)) columns[node] = own.column, pivots[node] = own.value;
    }
    __syncthreads();
    // A key is the leading bits of the value's offset from the pivot, and then the place. A float's leading bits are finest
    // near zero, so few of them place the cut well at any scale. Places that are not parted stay where they are.
    for (u32 i = threadIdx.x; i < CHUNK; i += THREADS) {
      const int offset = i >= length || i >= parts[i / size].y ? 0x7fffffff
                         : i < parts[i / size].x ? -1
                                                 : leading_bits(frame.working(rows[i], columns[i / size]) - pivots[i / size]);
      keys[i] = ((u32)offset ^ ((u32)(offset >> 31) | 1u << 31)) / CHUNK * CHUNK + i;
    }
    __syncthreads();
    for (u32 run = 2; run <= size; run *= 2) {
      for (u32 step = run / 2; step > 0; step /= 2) {
#pragma unroll
        for (u32 pair = threadIdx.x; pair < CHUNK / 2; pair += THREADS) {
          const u32 low = 2 * pair - (pair & (step - 1)), high = low ^ (2 * step == run ? run - 1 : step);
          const u32 a = keys[low], b = keys[high];
          keys[low] = min(a, b), keys[high] = max(a, b);
        }
        __syncthreads();
      }
    }
    for (u32 i = threadIdx.x; i < length; i += THREADS) keys[i] = rows[keys[i] % CHUNK];
    __syncthreads();
    for (u32 i = threadIdx.x; i < length; i += THREADS) rows[i] = keys[i];
    __syncthreads();
  }
  for (u32 i = threadIdx.x; i < length; i += THREADS) all_rows[first + i] = rows[i];
}

// One warp finds the box of each of `nodes` nodes: of a tile if there is no level `below`, else of its 32 children.
extern "C" __global__ void fill_boxes(Frame frame, const u32* rows, u32 children, const real* below, u32 nodes, real* level) {
  const u64 node = thread_index() / 32;
  if (node >= nodes) return;
  const u32 columns = tree_columns(frame.table.columns), child = min(thread_index(), (u64)children - 1);
  for (u32 c = 0; c < columns; c++) {
    real low = below ? below[box_place(child, c, columns)] : frame.working(rows[child], c);
    real high = below ? below[box_place(child, c, columns) + 32] : low;
    for (u32 step = 16; step > 0; step /= 2) {
      low = fmin(low, __shfl_xor_sync(WARP, low, step));
      high = fmax(high, __shfl_xor_sync(WARP, high, step));
    }
    if (lane_index() < 2) level[box_place(node, c, columns) + 32 * lane_index()] = lane_index() ? high : low;
  }
}
