// Builds the tree of index/tree.rs level by level. A node is cut where half of its `size` positions lie below, so no level
// needs a sort: large nodes are parted by a histogram, and a block does all the rest of a chunk in shared memory.
// Compiled for CHUNK and BINS.
#include "frame.cuh"
#include "tree.cuh"

// What a lane knows of its node: the column that varies most, one sampled value there, and its rank among the warp's.
struct Sampled {
  u32 column, rank;
  float value;
};

// Called by the whole warp.
__device__ __forceinline__ Sampled sample_node(const Frame& frame, const u32* rows, u64 length) {
  const u32 row = rows[lane_index() * length / 32];
  float widest = -1;
  Sampled own = {};
  for (u32 c = 0; c < tree_columns(frame.table.columns); c++) {
    const float value = frame.working(row, c), offset = value - __shfl_sync(WARP, value, 0);
    float sum = offset, squares = offset * offset;
    for (u32 step = 16; step > 0; step /= 2) {
      sum += __shfl_xor_sync(WARP, sum, step);
      squares += __shfl_xor_sync(WARP, squares, step);
    }
    const float spread = __shfl_sync(WARP, squares - sum / 32 * sum, 0);
    if (spread > widest) widest = spread, own.column = c, own.value = value;
  }
  for (u32 lane = 0; lane < 32; lane++) {
    const float other = __shfl_sync(WARP, own.value, lane);
    own.rank += other < own.value || (other == own.value && lane < lane_index());
  }
  return own;
}

// A node of more than one chunk. It starts as zeros.
struct Node {
  u32 column;
  u32 moved[3];     // rows below the bin of the cut, in it and above it
  float marks[32];  // sampled values, ascending
  u32 counts[BINS];
};

extern "C" __global__ void choose_splits(Frame frame, const u32* rows, u32 count, u64 size, Node* nodes) {
  const u64 node = thread_index() / 32, first = node * size;
  if (first >= count) return;
  const Sampled own = sample_node(frame, rows + first, min(size, count - first));
  nodes[node].marks[own.rank] = own.value;
  if (lane_index() == 0) nodes[node].column = own.column;
}

// Each mark has a bin for the values equal to it, and 31 for those up to the next. So the bins are about equally full at any
// scale.
__device__ __forceinline__ u32 bin_of(const float* marks, float value) {
  if (value < marks[0]) return 0;
  u32 mark = 0;
  for (u32 step = 16; step > 0; step /= 2) mark += marks[mark + step] <= value ? step : 0;
  const float share = mark == 31 ? 0 : (value - marks[mark]) / (marks[mark + 1] - marks[mark]);
  return 1 + 32 * mark + (value == marks[mark] ? 0 : 1 + min((u32)(share * 31), 30u));
}

// This and the next have a block for each chunk.
extern "C" __global__ void bin_rows(Frame frame, const u32* rows, u32 count, u64 size, Node* nodes, unsigned short* bins) {
  __shared__ float marks[32];
  __shared__ u32 counts[BINS];
  const u32 first = blockIdx.x * CHUNK, end = first + min(count - first, (u32)CHUNK);
  Node& node = nodes[first / size];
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
  const u32 first = blockIdx.x * CHUNK, end = first + min(count - first, (u32)CHUNK);
  Node& node = nodes[first / size];
  if (threadIdx.x < 32) {
    const u32* counts = node.counts + threadIdx.x * (BINS / 32);
    u32 own = 0;
    for (u32 i = 0; i < BINS / 32; i++) own += counts[i];
    u32 through = own;
    for (u32 step = 1; step < 32; step *= 2) {
      const u32 earlier = __shfl_up_sync(WARP, through, step);
      if (threadIdx.x >= step) through += earlier;
    }
    const u32 middle = min(size / 2, (u64)__shfl_sync(WARP, through, 31) - 1);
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
  if (threadIdx.x < 3) starts[threadIdx.x] += first / size * size + atomicAdd(&node.moved[threadIdx.x], sizes[threadIdx.x]);
  __syncthreads();
  below += starts[0], within += starts[1], above += starts[2];
  for (u32 at = first + threadIdx.x; at < end; at += blockDim.x) {
    parted[bins[at] < cut ? below++ : bins[at] == cut ? within++ : above++] = rows[at];
  }
}

// A block of CHUNK / 8 threads splits a chunk down to its tiles.
extern "C" __global__ void __launch_bounds__(CHUNK / 8) split_chunks(Frame frame, u32* all_rows, u32 count) {
  constexpr u32 THREADS = CHUNK / 8;
  __shared__ u32 rows[CHUNK], keys[CHUNK], columns[CHUNK / TILE];
  __shared__ float pivots[CHUNK / TILE];
  const u32 first = blockIdx.x * CHUNK, length = min(count - first, (u32)CHUNK);
  for (u32 i = threadIdx.x; i < length; i += THREADS) rows[i] = all_rows[first + i];
  __syncthreads();
  for (u32 size = CHUNK; size > TILE; size /= 2) {
    if (length <= size / 2) continue;
    for (u32 node = threadIdx.x / 32; node * size < length; node += THREADS / 32) {
      const u32 own_length = min(size, length - node * size);
      const Sampled own = sample_node(frame, rows + node * size, own_length);
      if (own.rank == min(16 * size / own_length, 31u)) columns[node] = own.column, pivots[node] = own.value;
    }
    __syncthreads();
    // A key is the leading bits of the value's offset from the pivot, and then the place. A float's leading bits are finest
    // near zero, so few of them place the cut well at any scale. Places past the end stay there.
    for (u32 i = threadIdx.x; i < CHUNK; i += THREADS) {
      const int offset = i < length ? __float_as_int(frame.working(rows[i], columns[i / size]) - pivots[i / size]) : 0x7fffffff;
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
extern "C" __global__ void fill_boxes(Frame frame, const u32* rows, u32 children, const float* below, u32 nodes, float* level) {
  const u64 node = thread_index() / 32;
  if (node >= nodes) return;
  const u32 columns = tree_columns(frame.table.columns), child = min(thread_index(), (u64)children - 1);
  for (u32 c = 0; c < columns; c++) {
    float low = below ? below[box_place(child, c, columns)] : frame.working(rows[child], c);
    float high = below ? below[box_place(child, c, columns) + 32] : low;
    for (u32 step = 16; step > 0; step /= 2) {
      low = fminf(low, __shfl_xor_sync(WARP, low, step));
      high = fmaxf(high, __shfl_xor_sync(WARP, high, step));
    }
    if (lane_index() < 2) level[box_place(node, c, columns) + 32 * lane_index()] = lane_index() ? high : low;
  }
}
