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

// A pass of the sort handles 8 bits. Each block owns one run of SORT_RUN keys.
extern "C" __global__ void count_digits(const u64* keys, u64 count, u32 shift, u32* counts) {
  __shared__ u32 seen[256];
  seen[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (u32 i = 0; i < SORT_RUN; i += 256) {
    const u64 at = (u64)blockIdx.x * SORT_RUN + i + threadIdx.x;
    if (at < count) atomicAdd(&seen[keys[at] >> shift & 255], 1u);
  }
  __syncthreads();
  counts[(u64)threadIdx.x * gridDim.x + blockIdx.x] = seen[threadIdx.x];
}

// The run is first sorted in shared memory, so that the keys of one digit leave together. Each warp ranks an eighth of it.
extern "C" __global__ void __launch_bounds__(256)
    move_digits(const u64* keys, const u32* values, u64 count, u32 shift, const u64* starts, u64* moved_keys, u32* moved_values) {
  constexpr u32 EACH = SORT_RUN / 256;
  __shared__ u64 sorted_keys[SORT_RUN];
  __shared__ u32 sorted_values[SORT_RUN], cursors[8][256], targets[256];
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const u64 first = (u64)blockIdx.x * SORT_RUN;
  const u32 length = min(count - first, (u64)SORT_RUN), own_first = warp * 32 * EACH + lane;
  u64 own[EACH], total;
  u32 ranks[EACH];
  for (u32 digit = lane; digit < 256; digit += 32) cursors[warp][digit] = 0;
  // Places past the end have the last digit, and so stay past the end.
#pragma unroll
  for (u32 i = 0; i < EACH; i++) own[i] = own_first + 32 * i < length ? keys[first + own_first + 32 * i] : ~0ull;
#pragma unroll
  for (u32 i = 0; i < EACH; i++) {
    const u32 digit = own[i] >> shift & 255;
    u32 peers = ALL;
#pragma unroll
    for (u32 bit = 0; bit < 8; bit++) peers &= __ballot_sync(ALL, digit >> bit & 1) ^ ((digit >> bit & 1) - 1);
    __syncwarp();
    ranks[i] = cursors[warp][digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) cursors[warp][digit] = ranks[i] + 1;
  }
  __syncthreads();
  u32 seen = 0;
  for (u32 w = 0; w < 8; w++) seen += cursors[w][threadIdx.x];
  u32 before = sum_before(seen, total);
  targets[threadIdx.x] = starts[(u64)threadIdx.x * gridDim.x + blockIdx.x] - before;
  for (u32 w = 0; w < 8; w++) {
    const u32 in_warp = cursors[w][threadIdx.x];
    cursors[w][threadIdx.x] = before;
    before += in_warp;
  }
  __syncthreads();
#pragma unroll
  for (u32 i = 0; i < EACH; i++) {
    const u32 place = cursors[warp][own[i] >> shift & 255] + ranks[i];
    if (own_first + 32 * i < length) sorted_keys[place] = own[i], sorted_values[place] = values[first + own_first + 32 * i];
  }
  __syncthreads();
  for (u32 place = threadIdx.x; place < length; place += 256) {
    const u32 to = targets[sorted_keys[place] >> shift & 255] + place;
    moved_keys[to] = sorted_keys[place], moved_values[to] = sorted_values[place];
  }
}
