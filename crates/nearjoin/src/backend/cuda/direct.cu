// The direct kernel. A warp takes a block of left rows, one to a lane. Compiled for the macros of its headers, and for SETS: whether
// it passes over the solid tiles of a block's own set, and unites it with others at once. With room for so many EDGES, it counts the pairs
// whose sums settle their bin, and sends only the others.
#include "index.cuh"
#include "sums.cuh"
#include "work.cuh"

// A warp's part of a histogram. Its limits serve all rows of a unit.
struct Tally {
  static constexpr u32 SLOTS = EDGES ? EDGES : 1;
  real maybe[SLOTS], sure[SLOTS];
  u32 counts[SLOTS];

  __device__ __forceinline__ void aim(const Binning& binning, real total) {
    total = most_in_warp(total);
    for (u32 slot = lane_index(); slot < SLOTS; slot += 32) {
      const Limits own = slot < binning.count ? binning.edges[slot].limits(total) : Limits{(real)infinity(), -1};
      maybe[slot] = own.maybe, sure[slot] = own.sure, counts[slot] = 0;
    }
    __syncwarp();
  }

  // Returns the pairs of a mask that are left.
  __device__ __forceinline__ u32 take(const real (&sums)[TILE], u32 mask) {
#pragma unroll
    for (u32 i = 0; i < TILE; i++) {
      if (!(mask >> i & 1)) continue;
      u32 slot = 0;
#pragma unroll
      for (u32 step = SLOTS / 2; step > 0; step /= 2) slot += maybe[slot + step - 1] < sums[i] ? step : 0;
      if (sums[i] <= sure[slot]) atomicAdd(&counts[slot], 1u), mask ^= 1u << i;
    }
    return mask;
  }

  __device__ __forceinline__ void hand_in(const Binning& binning) {
    __syncwarp();
    for (u32 slot = lane_index(); slot < binning.count; slot += 32) {
      if (counts[slot]) atomicAdd(&binning.counts[slot], (u64)counts[slot]), counts[slot] = 0;
    }
    __syncwarp();
  }
};

extern "C" __global__ void __launch_bounds__(128)
    filter(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  Outbox outbox(records, work.output);
  __shared__ Tally tallies[4];
  Tally& tally = tallies[threadIdx.x / 32];
  Meter meter;
  u64 evaluated = 0, doubts = 0;
  [[maybe_unused]] u32 tallied = 0;
  for (Unit unit; take_unit(work, right.count, unit);) {
    const bool active = unit.first + lane_index() < unit.end;
    const u32 position = active ? unit.first + lane_index() : unit.first;
    const OwnRow own(left, position);
#if ROUNDS
    const Limits limits = {index.bound.largest_sum(index.radii[position], own.total), -1};
#else
    const Limits limits = index.bound.limits(own.total);
#endif
    uint2 span = !active ? make_uint2(0, 0) : left.spans ? left.spans[position] : make_uint2(0, ~0u);
    if (work.mirrored) span.x = max(span.x, position + 1);
    u32 set = SETS && work.sets.is_core(position) ? position : NO_SET;
    if (EDGES) tally.aim(work.binning, own.total);

    for_each_range(index, left, unit.first, unit.end, right, unit.from, unit.to, [&](u32 start, u32 end) {
      start = max(start, unit.from);
      for (u32 tile = own_tile(start / TILE, unit); start < end && tile * TILE < end; tile += unit.parts) {
        u32 wanted = inside(tile * TILE, max(start, span.x), min(end, span.y));
        const u32 ahead = SETS ? work.sets.ahead[tile] : 0;
        if (ahead) {
          const u32 other = work.sets.root(tile * TILE);
          if (set != NO_SET && set != other) set = work.sets.root(set);
          if (__all_sync(WARP, set == other)) {
            unit.from = ahead * TILE, tile = own_tile(ahead, unit) - unit.parts;
            continue;
          }
          if (set == other) wanted = 0;
        }
        if (meter.stops(work.quota, evaluated, outbox.filled, doubts, work.next, work.units, records.totals)) {
          unit.from = unit.to;
          return;
        }
        evaluated += __popc(wanted);
        real sums[TILE] = {};
        if (!own.reaches(right, tile, limits.maybe, sums)) continue;
        wanted &= at_most(sums, limits.maybe);
        if (CONDITIONS) {
          wanted = index.conditions.admitted(left.rows[position], wanted, [&](u32 bit) { return right.rows[tile * TILE + bit]; });
        }
        if (EDGES) {
          wanted = tally.take(sums, wanted);
          // No count may wrap.
          if (++tallied % (1 << 20) == 0) tally.hand_in(work.binning);
        }
        u32 sure = EDGES || (CONDITIONS && index.conditions.are_measured) ? 0 : at_most(sums, limits.sure) & wanted;
        u32 unsure = wanted & ~sure;
        if (ahead && set != NO_SET && sure) set = work.sets.unite(set, tile * TILE), sure = unsure = 0;
        doubts += __popc(unsure);
        outbox.send(position, tile * TILE, sure, unsure);
      }
    });
    if (EDGES) tally.hand_in(work.binning);
  }
  outbox.close();
  add_from_warp(&records.totals->evaluated, evaluated);
}
