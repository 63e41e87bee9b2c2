// Keeps each left row's nearest right rows in order, as a filter kernel finds candidates.
#include "nearest.cuh"

extern "C" __global__ void clear_lists(Nearest nearest, u64 entries) {
  if (thread_index() < entries) List{nearest.distances, nearest.rows, 1}.set(thread_index(), nearest.missing());
}

extern "C" __global__ void head_lists(Nearest nearest, Layout left) {
  if (thread_index() >= left.count) return;
  const u32 row = left.rows[thread_index()];
  List{nearest.distances, nearest.rows, 1}.set((row - nearest.first_row) * nearest.k, {0, row});
}

// How far each left position still has to search.
extern "C" __global__ void find_radii(Nearest nearest, Layout left, Reference reference, float* radii) {
  if (thread_index() >= left.count) return;
  const u32 row = left.rows[thread_index()];
  const double furthest = nearest.list(row).get(nearest.sought - 1).distance;
  const double limit = nearest.limits ? nearest.limits[row] : nearest.eps;
  radii[thread_index()] = __double2float_ru(nearest.radius_for(reference, row, fmin(furthest, limit)));
}

// Keys that sort rows by falling radius.
extern "C" __global__ void radius_keys(Layout left, const float* radii, u64* keys, u32* rows) {
  if (thread_index() >= left.count) return;
  keys[thread_index()] = ~__float_as_uint(radii[thread_index()]);
  rows[thread_index()] = left.rows[thread_index()];
}

extern "C" __global__ void find_short(Nearest nearest, Layout left, u32* rows, u32* count) {
  if (thread_index() >= left.count) return;
  const u32 row = left.rows[thread_index()];
  if (nearest.list(row).get(nearest.sought - 1).row == nearest.absent) rows[atomicAdd(count, 1u)] = row;
}

// Merges a candidate from each lane into a list. None may be in it already. Called by the whole warp.
__device__ __forceinline__ void insert(const Nearest& nearest, const List& list, Neighbour own) {
  const u32 lane = lane_index();
  const bool taken = own.distance <= nearest.eps && own.before(list.get(nearest.sought - 1));
  const u32 takers = __ballot_sync(WARP, taken);
  if (!takers) return;

  // A new entry goes after `older` entries of the list and `newer` ones of this batch.
  u32 older = taken ? 0 : ~0u, newer = 0;
  for (u32 to = nearest.sought - 1; older < to;) {
    const u32 middle = older + (to - older) / 2;
    if (list.get(middle).before(own)) older = middle + 1;
    else to = middle;
  }
  for (u32 rest = takers; rest;) {
    const u32 other = take_bit(rest);
    newer += Neighbour{__shfl_sync(WARP, own.distance, other), __shfl_sync(WARP, own.row, other)}.before(own);
  }
  // The entries behind them move back, the last ones first.
  const u32 lowest = least_in_warp(older) / 32;
  for (u32 chunk = (nearest.sought + 31) / 32; chunk-- > lowest;) {
    const u32 place = chunk * 32 + lane;
    u32 shift = __popc(__ballot_sync(WARP, older < chunk * 32));
    for (u32 rest = __ballot_sync(WARP, older / 32 == chunk); rest;) shift += __shfl_sync(WARP, older, take_bit(rest)) <= place;
    const bool moves = shift > 0 && place + shift < nearest.sought;
    const Neighbour entry = moves ? list.get(place) : own;
    __syncwarp();
    if (moves) list.set(place + shift, entry);
  }
  __syncwarp();
  if (taken && older + newer < nearest.sought) list.set(older + newer, own);
  __syncwarp();
}

// A value that `wanted` keys or a few more are at most. Called by the whole warp.
__device__ __forceinline__ float cut_of(const float* keys, u64 count, u32 wanted) {
  float low = infinity(), high = -infinity();
  for (u64 i = lane_index(); i < count; i += 32) low = fminf(low, keys[i]), high = fmaxf(high, keys[i]);
  for (u32 step = 16; step > 0; step /= 2) {
    low = fminf(low, __shfl_xor_sync(WARP, low, step)), high = fmaxf(high, __shfl_xor_sync(WARP, high, step));
  }
  for (u32 round = 0; round < 12 && count > wanted; round++) {
    const float middle = low / 2 + high / 2;
    u32 within = 0;
    for (u64 i = lane_index(); i < count; i += 32) within += keys[i] <= middle;
    for (u32 step = 16; step > 0; step /= 2) within += __shfl_xor_sync(WARP, within, step);
    if (within < wanted) low = middle;
    else high = middle;
    if (within >= wanted && within < wanted + 4) break;
  }
  return high;
}

// One warp serves each left row. It measures 32 candidates at a time, and merges them into the row's list. The last rows go first,
// since they have the most in a mirrored scan.
//
// Candidates may have `keys`, which rise with their likely distance. Those with the least go first. If the keys `are_bounds`, none
// is more than the radius that holds its pair, squared unless the metric is SCORED, and the others are measured as far as the list then reaches.
extern "C" __global__ void __launch_bounds__(128) merge(Nearest nearest, Layout left, const u64* offsets, const u32* candidates,
                                                        const float* keys, u32 are_bounds, Reference reference, u32 first, u32 count) {
  __shared__ u32 queues[4][64];
  if (thread_index() / 32 >= count) return;
  const u32 row = left.rows[left.count - 1 - first - thread_index() / 32], lane = lane_index();
  const List list = nearest.list(row);
  const u64 start = offsets[row - nearest.first_row], end = offsets[row - nearest.first_row + 1];
  const u32 likely = are_bounds ? (nearest.sought + nearest.sought / 4 + 35) / 32 * 32 - 3 : nearest.sought + nearest.sought / 4 + 8;
  u32* queue = queues[threadIdx.x / 32];
  float low = -infinity(), high = keys ? cut_of(keys + start, end - start, likely) : infinity();
  for (bool is_first = true;; is_first = false) {
    for (u64 at = start, queued = 0; at < end || queued > 0;) {
      for (; at < end && queued < 32; at += 32) {
        const bool is_due = at + lane < end && (!keys || (keys[at + lane] <= high && (is_first || keys[at + lane] > low)));
        const u32 due = __ballot_sync(WARP, is_due);
        if (is_due) queue[queued + __popc(due & ((1u << lane) - 1))] = candidates[at + lane];
        queued += __popc(due);
      }
      __syncwarp();
      const u32 batch = min(queued, 32ull);
      queued -= batch;
      Neighbour own = nearest.missing();
      if (lane < batch) own = {reference.weighed(row, queue[queued + lane]), queue[queued + lane]};
      insert(nearest, list, own);
    }
    if (!is_first || !keys || !are_bounds) return;
    const double radius = nearest.radius_for(reference, row, fmin(list.get(nearest.sought - 1).distance, nearest.eps));
    low = high, high = __double2float_ru(SCORED ? radius : radius * radius * (1 + 1e-9));
    if (high <= low) return;
  }
}
