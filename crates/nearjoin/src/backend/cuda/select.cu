// Keeps each left row's nearest right rows in order, as a filter kernel finds candidates.
#include "nearest.cuh"
#include "reference.cuh"

extern "C" __global__ void clear_lists(Nearest nearest, u64 entries) {
  if (thread_index() < entries) List{nearest.distances, nearest.rows, 1}.set(thread_index(), nearest.missing());
}

extern "C" __global__ void head_lists(Nearest nearest, Layout left) {
  if (thread_index() >= left.count) return;
  const u32 row = left.rows[thread_index()];
  List{nearest.distances, nearest.rows, 1}.set((row - nearest.first_row) * nearest.k, {0, row});
}

// How far each left position still has to search.
extern "C" __global__ void find_radii(Nearest nearest, Layout left, float* radii) {
  if (thread_index() >= left.count) return;
  const double furthest = nearest.list(left.rows[thread_index()]).get(nearest.sought - 1).distance;
  radii[thread_index()] = __double2float_ru(nearest.radius_for(fmin(furthest, nearest.eps)));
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

// One warp serves each left row. It measures 32 candidates at a time, and merges them into the row's list. No
// candidate may be in the list already. The last rows go first, since they have the most in a mirrored scan.
extern "C" __global__ void __launch_bounds__(128)
    merge(Nearest nearest, Layout left, const u64* offsets, const u32* candidates, Reference reference, u32 first, u32 count) {
  if (thread_index() / 32 >= count) return;
  const u32 row = left.rows[left.count - 1 - first - thread_index() / 32], lane = lane_index();
  const List list = nearest.list(row);
  const u64 end = offsets[row - nearest.first_row + 1];
  for (u64 at = offsets[row - nearest.first_row]; at < end; at += 32) {
    Neighbour own = nearest.missing();
    if (at + lane < end) own = {reference.distance(row, candidates[at + lane]), candidates[at + lane]};
    const bool taken = own.distance <= nearest.eps && own.before(list.get(nearest.sought - 1));
    const u32 takers = __ballot_sync(WARP, taken);
    if (!takers) continue;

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
}
