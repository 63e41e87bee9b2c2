// From records to each left row's sorted list of right rows, and their distances. Compiled for SPREAD, the metric, and
// CANDIDATES: whether unsure pairs go into the lists as they are, to be measured later.
#include "reference.cuh"
#include "work.cuh"

// In a round of a search for the nearest rows: each left position's radius, in units that are `gain` times the input's.
struct Round {
  const float* radii;
  double gain;
  u64 crowd;  // beyond so many candidates, a row's are measured here, since one warp would take long over them
};

// Settles the unsure pairs. For a total, that is all. Otherwise it counts each left position's matches, and
// rewrites the record's masks as those that go to its left row and those that go to its right rows. A count may stop at `enough`.
// Where records have `keys`, a right row gets none that is beyond its own radius.
extern "C" __global__ void settle(uint4* records, u64 count, Layout left, Layout right, Reference reference, double eps,
                                  u32 output, u32 pairing, u32 mirrored, u32* matches, u32 enough, const float* keys,
                                  Round round, Totals* totals) {
  u64 found = 0, rechecked = 0;
  auto add = [&](u32 position, u32 more) {
    if (enough == ~0u || __ldca(matches + position) < enough) atomicAdd(&matches[position], more);
  };
  for (u64 slot = thread_index(); slot < count; slot += (u64)gridDim.x * blockDim.x) {
    const uint4 record = records[slot];
    if (!(record.z | record.w)) continue;
    const u32 row = left.rows[record.x];
    const u32* others = right.rows + record.y;
    u32 forward = record.z | (CANDIDATES ? record.w : 0);
    rechecked += __popc(CANDIDATES ? forward : record.w);
    for (u32 rest = CANDIDATES ? 0 : record.w; rest;) {
      const u32 bit = take_bit(rest);
      forward |= (u32)reference.within(row, others[step_of(bit)], eps) << bit;
    }
    if (output == OUTPUT_TOTAL) {
      found += __popc(forward);
      continue;
    }
    u32 backward = mirrored ? forward : 0;
    if (pairing == PAIRING_LATER || (pairing == PAIRING_OTHERS && !mirrored)) {
      for (u32 rest = forward; rest;) {
        const u32 bit = take_bit(rest);
        if (pairing == PAIRING_LATER ? others[step_of(bit)] <= row : others[step_of(bit)] == row) forward ^= 1u << bit;
      }
      backward &= ~forward;
    }
    u32 counted = 0;
    if (CANDIDATES && round.radii) {
      // Counting first shows a crowd even if all its records are settled at once.
      counted = __popc(forward);
      const bool is_crowded = counted && atomicAdd(&matches[record.x], counted) > round.crowd;
      for (u32 rest = backward | (is_crowded ? forward : 0); rest;) {
        const u32 bit = take_bit(rest), other = record.y + step_of(bit);
        const float radius = mirrored ? round.radii[other] : 0;
        if (keys && keys[slot] > __fmul_ru(radius, radius)) backward &= ~(1u << bit);
        if (!is_crowded && !(backward >> bit & 1 && __ldcg(matches + other) > round.crowd)) continue;
        const double distance = reference.radius(reference.distance(row, others[step_of(bit)])) * round.gain;
        if (distance > round.radii[record.x]) forward &= ~(1u << bit);
        if (distance > radius) backward &= ~(1u << bit);
      }
    }
    if (forward != record.z || backward != record.w) records[slot] = make_uint4(record.x, record.y, forward, backward);
    if (__popc(forward) != counted) add(record.x, __popc(forward) - counted);
    while (backward && enough) add(record.y + step_of(take_bit(backward)), 1);
  }
  add_from_warp(&totals->pairs, found);
  add_from_warp(&totals->rechecked, rechecked);
}

extern "C" __global__ void lengths_by_row(Layout left, const u32* matches, u32 first_row, u32* lengths) {
  const u64 position = thread_index();
  if (position < left.count) lengths[left.rows[position] - first_row] = matches[position];
}

// Cursors go by position, so that neighbouring records use neighbouring cursors.
extern "C" __global__ void start_cursors(Layout left, const u64* offsets, u32 first_row, u64* cursors) {
  const u64 position = thread_index();
  if (position < left.count) cursors[position] = offsets[left.rows[position] - first_row];
}

// Any `keys` of the records go into `listed_keys`.
extern "C" __global__ void scatter(const uint4* records, const float* keys, u64 count, Layout left, Layout right, u64* cursors,
                                   u32* lists, float* listed_keys) {
  const u64 slot = thread_index();
  const u32 lane = lane_index();
  uint4 record = slot < count ? records[slot] : make_uint4(0, 0, 0, 0);
  auto put = [&](u64 at, u32 row, u64 slot) {
    lists[at] = row;
    if (keys) listed_keys[at] = keys[slot];
  };
  // The warp deals out all entries for the left rows, so that those of one record are written together.
  const u64 start = record.z ? atomicAdd(&cursors[record.x], (u64)__popc(record.z)) : 0;
  u32 through = __popc(record.z);
  for (u32 step = 1; step < 32; step *= 2) {
    const u32 earlier = __shfl_up_sync(WARP, through, step);
    if (lane >= step) through += earlier;
  }
  const u32 before = through - __popc(record.z), total = __shfl_sync(WARP, through, 31);
  for (u32 entry = lane; entry - lane < total; entry += 32) {
    u32 owner = 0, bit = 0;
    for (u32 step = 16; step > 0; step /= 2) owner += __shfl_sync(WARP, before, owner + step) <= entry ? step : 0;
    const u32 rank = entry - __shfl_sync(WARP, before, owner), mask = __shfl_sync(WARP, record.z, owner);
    for (u32 step = 16; step > 0; step /= 2) bit += __popc(mask & ((1u << (bit + step)) - 1)) <= rank ? step : 0;
    const u64 at = __shfl_sync(WARP, start, owner) + rank;
    const u32 position = __shfl_sync(WARP, record.y, owner) + step_of(bit);
    if (entry < total) put(at, right.rows[position], slot - lane + owner);
  }
  if (record.w) {
    const u32 row = left.rows[record.x];
    while (record.w) put(atomicAdd(&cursors[record.y + step_of(take_bit(record.w))], 1ull), row, slot);
  }
}

constexpr u32 SHORT_LIST = 256, MEDIUM_LIST = 2048, LONG_PIECE = 8192;

// One warp sorts each short list: a value's place is the number of smaller values. Longer lists are queued, the
// medium ones from the front of `queue` and the long ones from its back.
extern "C" __global__ void sort_short(u32* lists, const u64* offsets, u32 rows, u32* queue, u32* queued) {
  __shared__ __align__(16) u32 staged[8][SHORT_LIST];
  const u64 row = thread_index() / 32;
  if (row >= rows) return;
  u32* list = lists + offsets[row];
  const u32 length = offsets[row + 1] - offsets[row], lane = lane_index();
  if (length > SHORT_LIST && lane == 0) {
    queue[length <= MEDIUM_LIST ? atomicAdd(&queued[0], 1u) : rows - 1 - atomicAdd(&queued[1], 1u)] = row;
  }
  if (length > SHORT_LIST || length < 2) return;
  u32* values = staged[threadIdx.x / 32];
  for (u32 i = lane; i < (length + 3) / 4 * 4; i += 32) values[i] = i < length ? list[i] : ~0u;
  __syncwarp();
  for (u32 i = lane; i < length; i += 32) {
    const u32 value = values[i];
    u32 smaller = 0;
    for (u32 j = 0; j < length; j += 4) {
      const uint4 others = *(const uint4*)(values + j);
      smaller += (others.x < value) + (others.y < value) + (others.z < value) + (others.w < value);
    }
    list[smaller] = value;
  }
}

// One stage of a bitonic network whose comparisons all point the same way, so that missing values at the end act
// as infinity. It compares each place whose bit `half` is clear with the place that differs in the bits `flip`.
__device__ __forceinline__ void exchange(u32* values, u32 length, u32 half, u32 flip) {
  for (u32 i = threadIdx.x;; i += blockDim.x) {
    const u32 low = 2 * i - (i & (half - 1)), high = low ^ flip;
    if (low >= length) break;
    if (high >= length) continue;
    const u32 a = values[low], b = values[high];
    if (a > b) values[low] = b, values[high] = a;
  }
  __syncthreads();
}

// The stages that stay within 32 places, in registers: a whole sort of each 32, or the end of a longer merge.
__device__ __forceinline__ void exchange_in_warps(u32* values, u32 length, bool from_scratch) {
  for (u32 i = threadIdx.x; i - lane_index() < length; i += blockDim.x) {
    u32 value = i < length ? values[i] : ~0u;
    auto stage = [&](u32 half, u32 flip) {
      const u32 other = __shfl_xor_sync(WARP, value, flip);
      value = i & half ? max(value, other) : min(value, other);
    };
    if (from_scratch) {
#pragma unroll
      for (u32 top = 1; top < 32; top *= 2) {
#pragma unroll
        for (u32 half = top; half > 0; half /= 2) stage(half, half == top ? 2 * top - 1 : half);
      }
    } else {
#pragma unroll
      for (u32 half = 16; half > 0; half /= 2) stage(half, half);
    }
    if (i < length) values[i] = value;
  }
  __syncthreads();
}

// One block sorts a list of any length. Stages that stay within a piece run in shared memory.
template <u32 PIECE>
__device__ __forceinline__ void sort_list(u32* list, u32 length) {
  __shared__ u32 staged[PIECE];
  for (u32 top = PIECE / 2; top == PIECE / 2 || top < length; top *= 2) {
    for (u32 half = top; half >= PIECE; half /= 2) exchange(list, length, half, half == top ? 2 * top - 1 : half);
    for (u32 start = 0; start < length; start += PIECE) {
      const u32 count = min(PIECE, length - start);
      for (u32 i = threadIdx.x; i < count; i += blockDim.x) staged[i] = list[start + i];
      __syncthreads();
      if (top < PIECE) {
        exchange_in_warps(staged, count, true);
        for (u32 run = 32; run < count; run *= 2) {
          for (u32 half = run; half >= 32; half /= 2) exchange(staged, count, half, half == run ? 2 * run - 1 : half);
          exchange_in_warps(staged, count, false);
        }
      } else {
        for (u32 half = PIECE / 2; half >= 32; half /= 2) exchange(staged, count, half, half);
        exchange_in_warps(staged, count, false);
      }
      for (u32 i = threadIdx.x; i < count; i += blockDim.x) list[start + i] = staged[i];
      __syncthreads();
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) sort_medium(u32* lists, const u64* offsets, const u32* queue) {
  const u32 row = queue[blockIdx.x];
  sort_list<MEDIUM_LIST>(lists + offsets[row], offsets[row + 1] - offsets[row]);
}

extern "C" __global__ void __launch_bounds__(512) sort_long(u32* lists, const u64* offsets, const u32* queue) {
  const u32 row = queue[blockIdx.x];
  sort_list<LONG_PIECE>(lists + offsets[row], offsets[row + 1] - offsets[row]);
}

// The distances of `count` entries from entry `first` on.
extern "C" __global__ void measure(const u32* lists, const u64* offsets, u32 rows, u32 first_row, u64 first, u64 count,
                                   Reference reference, double* distances) {
  const u64 i = thread_index();
  if (i >= count) return;
  const u32 row = first_at_least(offsets, 0, rows, first + i + 1) - 1;
  distances[i] = reference.distance(first_row + row, lists[first + i]);
}
