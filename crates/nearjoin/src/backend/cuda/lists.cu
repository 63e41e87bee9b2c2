// From records to each left row's sorted list of right rows, and their distances. Compiled for SPREAD, SORTED_ROWS, the metric, and
// CANDIDATES: whether unsure pairs go into the lists as they are, to be measured later.
#include "reference.cuh"
#include "work.cuh"

// In a round of a search for the nearest rows: each left position's radius, in units that are `gain` times the input's.
struct Round {
  const float* radii;
  double gain;
  u64 crowd;  // beyond so many candidates, a row's are measured here, since one warp would take long over them
};

// Bit j of lane i becomes bit i of lane j.
__device__ __forceinline__ u32 transposed(u32 word) {
#pragma unroll
  for (u32 step = 16, low = 0xffff; step > 0; step /= 2, low ^= low << step) {
    const u32 other = __shfl_xor_sync(WARP, word, step);
    word = lane_index() & step ? (word & ~low) | (other >> step & low) : (word & low) | (other << step & ~low);
  }
  return word;
}

// Each lane has a record's mask of the right positions from `first` on. Calls `visit(position, lanes)` from the whole warp, until
// each bit has been among the `lanes` of its position. Records that share their positions are taken together, if that is quicker.
template <class Visit>
__device__ __forceinline__ void for_each_right_position(u32 first, u32 mask, Visit visit) {
  const u32 filled = __ballot_sync(WARP, mask);
  const u32 runs = __popc(filled & (__ballot_sync(WARP, first != __shfl_up_sync(WARP, first, 1)) | 1));
  if (runs > ~least_in_warp(~(u32)__popc(mask))) {
    while (__any_sync(WARP, mask)) {
      const u32 own = mask ? 1u << lane_index() : 0;
      visit(first + (mask ? step_of(take_bit(mask)) : 0), own);
    }
    return;
  }
  const u32 lanes = filled ? transposed(mask) : 0;
  for (u32 rest = filled; rest;) {
    const u32 shared = __shfl_sync(WARP, first, __ffs(rest) - 1), alike = __ballot_sync(WARP, first == shared) & rest;
    visit(shared + step_of(lane_index()), lanes & alike);
    rest ^= alike;
  }
}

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
  // Returns the mask that goes to the right rows.
  auto settle_record = [&](u64 slot, uint4 record) {
    const u32 row = left.rows[record.x];
    const u32* others = right.rows + record.y;
    u32 forward = record.z | (CANDIDATES ? record.w : 0);
    rechecked += __popc(CANDIDATES ? forward : record.w);
    for (u32 rest = CANDIDATES ? 0 : record.w; rest;) {
      const u32 bit = take_bit(rest);
      forward |= (u32)(reference.weighed(row, others[step_of(bit)]) <= eps) << bit;
    }
    if (output == OUTPUT_TOTAL) {
      found += __popc(forward);
      return 0u;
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
        if (keys && keys[slot] > (SCORED ? radius : __fmul_ru(radius, radius))) backward &= ~(1u << bit);
        if (!is_crowded && !(backward >> bit & 1 && __ldcg(matches + other) > round.crowd)) continue;
        const double distance = reference.radius(reference.distance(row, others[step_of(bit)]), row) * round.gain;
        if (distance > round.radii[record.x]) forward &= ~(1u << bit);
        if (distance > radius) backward &= ~(1u << bit);
      }
    }
    if (forward != record.z || backward != record.w) records[slot] = make_uint4(record.x, record.y, forward, backward);
    if (__popc(forward) != counted) add(record.x, __popc(forward) - counted);
    return backward;
  };
  for (u64 slot = thread_index(); slot - lane_index() < count; slot += (u64)gridDim.x * blockDim.x) {
    const uint4 record = slot < count ? records[slot] : make_uint4(0, 0, 0, 0);
    const u32 backward = record.z | record.w ? settle_record(slot, record) : 0;
    if (!mirrored || !enough) continue;
    for_each_right_position(record.y, backward, [&](u32 position, u32 lanes) {
      if (lanes) add(position, __popc(lanes));
    });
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

// Each lane has a mask of entries for the list at its `cursor`. The warp deals them all out, so that those of one list are written
// together. It calls `put(is_due, at, owner, bit)` from all lanes.
template <class Put>
__device__ __forceinline__ void deal(u32 mask, u64* cursor, Put put) {
  const u64 start = mask ? atomicAdd(cursor, (u64)__popc(mask)) : 0;
  const u32 lane = lane_index();
  if (!__any_sync(WARP, mask & (mask - 1))) return put(mask != 0, start, lane, __ffs(mask | 1u << 31) - 1);
  u32 through = __popc(mask);
  for (u32 step = 1; step < 32; step *= 2) {
    const u32 earlier = __shfl_up_sync(WARP, through, step);
    if (lane >= step) through += earlier;
  }
  const u32 before = through - __popc(mask), total = __shfl_sync(WARP, through, 31);
  for (u32 entry = lane; entry - lane < total; entry += 32) {
    u32 owner = 0, bit = 0;
    for (u32 step = 16; step > 0; step /= 2) owner += __shfl_sync(WARP, before, owner + step) <= entry ? step : 0;
    const u32 rank = entry - __shfl_sync(WARP, before, owner), bits = __shfl_sync(WARP, mask, owner);
    for (u32 step = 16; step > 0; step /= 2) bit += __popc(bits & ((1u << (bit + step)) - 1)) <= rank ? step : 0;
    put(entry < total, __shfl_sync(WARP, start, owner) + rank, owner, bit);
  }
}

// Any `keys` of the records go into `listed_keys`.
extern "C" __global__ void scatter(const uint4* records, const float* keys, u64 count, Layout left, Layout right, u64* cursors,
                                   u32* lists, float* listed_keys) {
  const u64 slot = thread_index();
  const uint4 record = slot < count ? records[slot] : make_uint4(0, 0, 0, 0);
  const u32 own_row = record.w ? left.rows[record.x] : 0;
  auto put = [&](u64 at, u32 row, u32 lane) {
    lists[at] = row;
    if (keys) listed_keys[at] = keys[slot - lane_index() + lane];
  };
  deal(record.z, cursors + record.x, [&](bool is_due, u64 at, u32 owner, u32 bit) {
    const u32 position = __shfl_sync(WARP, record.y, owner) + step_of(bit);
    if (is_due) put(at, right.rows[position], owner);
  });
  for_each_right_position(record.y, record.w, [&](u32 position, u32 lanes) {
    deal(lanes, cursors + position, [&](bool is_due, u64 at, u32, u32 lane) {
      const u32 row = __shfl_sync(WARP, own_row, lane);
      if (is_due) put(at, row, lane);
    });
  });
}

constexpr u32 SHORT_LIST = 256, MEDIUM_LIST = 2048, LONG_PIECE = 8192;

// Sorts values of which each lane has every 32nd, by the network of `exchange` below.
template <u32 LINES>
__device__ __forceinline__ void exchange_lines(u32 (&values)[LINES]) {
#pragma unroll
  for (u32 top = 1; top < 32 * LINES; top *= 2) {
#pragma unroll
    for (u32 half = top; half > 0; half /= 2) {
      const u32 flip = half == top ? 2 * top - 1 : half;
      u32 others[LINES];
#pragma unroll
      for (u32 i = 0; i < LINES; i++) others[i] = flip % 32 ? __shfl_xor_sync(WARP, values[i ^ flip / 32], flip % 32) : values[i ^ flip / 32];
#pragma unroll
      for (u32 i = 0; i < LINES; i++) values[i] = (32 * i + lane_index()) & half ? max(values[i], others[i]) : min(values[i], others[i]);
    }
  }
}

template <u32 LINES>
__device__ __forceinline__ void sort_in_warp(u32* list, u32 length) {
  u32 values[LINES];
#pragma unroll
  for (u32 i = 0; i < LINES; i++) values[i] = 32 * i + lane_index() < length ? list[32 * i + lane_index()] : ~0u;
  exchange_lines(values);
#pragma unroll
  for (u32 i = 0; i < LINES; i++) {
    if (32 * i + lane_index() < length) list[32 * i + lane_index()] = values[i];
  }
}

// A warp sorts the short lists of SORTED_ROWS rows. Longer lists are queued, the medium ones from the front of `queue` and the long
// ones from its back.
extern "C" __global__ void sort_short(u32* lists, const u64* offsets, u32 rows, u32* queue, u32* queued) {
  const u64 row = thread_index() / 32 * SORTED_ROWS + lane_index();
  const bool exists = lane_index() < SORTED_ROWS && row < rows;
  const u64 start = exists ? offsets[row] : 0;
  const u32 own = exists ? offsets[row + 1] - start : 0;
  if (own > SHORT_LIST) queue[own <= MEDIUM_LIST ? atomicAdd(&queued[0], 1u) : rows - 1 - atomicAdd(&queued[1], 1u)] = row;
  // The lists are adjacent, so these fetch most of them ahead.
  if (own) asm volatile("prefetch.global.L2 [%0];\nprefetch.global.L2 [%1];" ::"l"(lists + start), "l"(lists + start + own / 2));
  for (u32 rest = __ballot_sync(WARP, own > 1 && own <= SHORT_LIST); rest;) {
    const u32 lane = take_bit(rest), length = __shfl_sync(WARP, own, lane);
    u32* list = lists + __shfl_sync(WARP, start, lane);
    if (length <= 32) sort_in_warp<1>(list, length);
    else if (length <= 64) sort_in_warp<2>(list, length);
    else if (length <= 128) sort_in_warp<4>(list, length);
    else sort_in_warp<8>(list, length);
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
    u32 line[1] = {i < length ? values[i] : ~0u};
    if (from_scratch) {
      exchange_lines(line);
    } else {
#pragma unroll
      for (u32 half = 16; half > 0; half /= 2) {
        const u32 other = __shfl_xor_sync(WARP, line[0], half);
        line[0] = i & half ? max(line[0], other) : min(line[0], other);
      }
    }
    if (i < length) values[i] = line[0];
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

// Readies one list for the radix sort.
extern "C" __global__ void list_keys(const u32* list, u32 length, u64* keys, u32* rows) {
  if (thread_index() < length) keys[thread_index()] = rows[thread_index()] = list[thread_index()];
}

extern "C" __global__ void renumber(u32* lists, u64 count, const u32* numbers) {
  if (thread_index() < count) lists[thread_index()] = numbers[lists[thread_index()]];
}

// The distances of `count` entries from entry `first` on.
extern "C" __global__ void measure(const u32* lists, const u64* offsets, u32 rows, u32 first_row, u64 first, u64 count,
                                   Reference reference, double* distances) {
  const u64 i = thread_index();
  if (i >= count) return;
  const u32 row = first_at_least(offsets, 0, rows, first + i + 1) - 1;
  distances[i] = reference.distance(first_row + row, lists[first + i]);
}
