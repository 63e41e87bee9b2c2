// Prefix sums and a stable radix sort. Blocks have 256 threads.

typedef unsigned int u32;
typedef unsigned long long u64;
constexpr u32 ALL = 0xffffffffu;

// The sum of `value` over the threads before this one; `total` gets the sum over the block.
__device__ u64 sum_before(u64 value, u64& total) {
  __shared__ u64 warp_sums[8];
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  u64 through = value;
  for (u32 step = 1; step < 32; step *= 2) {
    const u64 earlier = __shfl_up_sync(ALL, through, step);
    if (lane >= step) through += earlier;
  }
  __syncthreads();
  if (lane == 31) warp_sums[warp] = through;
  __syncthreads();
  u64 before = through - value;
  total = 0;
  for (u32 w = 0; w < 8; w++) {
    if (w < warp) before += warp_sums[w];
    total += warp_sums[w];
  }
  return before;
}

extern "C" __global__ void sum_chunks(const u32* values, u64 count, u64* chunk_sums) {
  u64 sum = 0, total;
  for (u32 i = threadIdx.x; i < SCAN_CHUNK; i += 256) {
    const u64 at = (u64)blockIdx.x * SCAN_CHUNK + i;
    if (at < count) sum += values[at];
  }
  sum_before(sum, total);
  if (threadIdx.x == 0) chunk_sums[blockIdx.x] = total;
}

// One block turns the sums into the chunks' starts.
extern "C" __global__ void scan_chunk_sums(u64* chunk_sums, u64 chunks) {
  u64 carried = 0, total;
  for (u64 first = 0; first < chunks; first += 256) {
    const u64 at = first + threadIdx.x;
    const u64 before = sum_before(at < chunks ? chunk_sums[at] : 0, total);
    if (at < chunks) chunk_sums[at] = carried + before;
    carried += total;
  }
}

extern "C" __global__ void scan_chunks(const u32* values, u64 count, const u64* chunk_starts, u64* sums) {
  u64 carried = chunk_starts[blockIdx.x], total;
  for (u32 i = threadIdx.x; i < SCAN_CHUNK; i += 256) {
    const u64 at = (u64)blockIdx.x * SCAN_CHUNK + i;
    const u64 before = sum_before(at < count ? values[at] : 0, total);
    if (at <= count) sums[at] = carried + before;
    carried += total;
  }
}

// A pass of the sort handles 8 bits. Each warp owns one run of SORT_RUN keys, and walks it in order.
extern "C" __global__ void count_digits(const u64* keys, u64 count, u32 shift, u32 runs, u32* counts) {
  __shared__ u32 block_counts[8][256];
  const u32 lane = threadIdx.x % 32, run = blockIdx.x * 8 + threadIdx.x / 32;
  u32* seen = block_counts[threadIdx.x / 32];
  if (run >= runs) return;
  for (u32 digit = lane; digit < 256; digit += 32) seen[digit] = 0;
  __syncwarp();
  for (u32 i = lane; i < SORT_RUN; i += 32) {
    const u64 at = (u64)run * SORT_RUN + i;
    if (at < count) atomicAdd(&seen[keys[at] >> shift & 255], 1u);
  }
  __syncwarp();
  for (u32 digit = lane; digit < 256; digit += 32) counts[(u64)digit * runs + run] = seen[digit];
}

extern "C" __global__ void move_digits(const u64* keys, const u32* values, u64 count, u32 shift, u32 runs,
                                       const u64* starts, u64* moved_keys, u32* moved_values) {
  __shared__ u32 block_cursors[8][256];
  const u32 lane = threadIdx.x % 32, run = blockIdx.x * 8 + threadIdx.x / 32;
  u32* cursors = block_cursors[threadIdx.x / 32];
  if (run >= runs) return;
  for (u32 digit = lane; digit < 256; digit += 32) cursors[digit] = starts[(u64)digit * runs + run];
  __syncwarp();
  for (u32 i = lane; i < SORT_RUN; i += 32) {
    const u64 at = (u64)run * SORT_RUN + i;
    const bool present = at < count;
    const u64 key = present ? keys[at] : 0;
    const u32 digit = present ? key >> shift & 255 : 256;
    const u32 peers = __match_any_sync(ALL, digit), rank = __popc(peers & ((1u << lane) - 1));
    if (present) {
      const u32 to = cursors[digit] + rank;
      moved_keys[to] = key;
      moved_values[to] = values[at];
    }
    __syncwarp();
    if (present && rank == 0) cursors[digit] += __popc(peers);
    __syncwarp();
  }
}
