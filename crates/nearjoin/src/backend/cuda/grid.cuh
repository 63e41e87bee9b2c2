// The grid. index/grid.rs explains it.
#pragma once
#include "common.cuh"

struct Axis {
  double low, steps_per_unit;
  u32 column, shift, mask, last, window, wraps;

  __device__ u32 step(double value) const { return fmin(fmax((value - low) * steps_per_unit, 0.0), (double)last); }
  __device__ u32 step_in(u64 key) const { return key >> shift & mask; }

  // The steps in reach of `first..=end`, as two ascending runs. The second is mostly empty.
  __device__ uint4 around(u32 first, u32 end) const {
    const u32 steps = last + 1, low = max(first, window) - window, high = end + window + 1;
    if (wraps && end - first + 2 * window >= last) return make_uint4(0, steps, 0, 0);
    if (wraps && first < window) return make_uint4(0, high, steps + first - window, steps);
    if (wraps && high > steps) return make_uint4(0, high - steps, low, steps);
    return make_uint4(low, min(high, steps), 0, 0);
  }

  // One of the three steps round `own`, in their order. If it does not exist, it is beyond the last.
  __device__ u32 beside(u32 own, u32 which) const {
    if (!wraps || (own > 0 && own < last)) return own + which - 1;
    if (last <= 2 || which == 0) return which;
    return own == 0 && which == 1 ? 1 : last + which - 2;
  }
};

struct Grid {
  Axis axes[9];
  u32 count, bits;
};

// `for_each_range` of index.cuh. Each lane looks up one adjacent cell of the block's group. No axis wraps unless the grid `WRAPS`.
template <bool WRAPS, class Visit>
__device__ __forceinline__ void for_each_cell(const Grid& grid, const Layout& left, u32 first, u32 end,
                                              const Layout& right, u32 from, u32 to, Visit visit) {
  const u64 first_key = left.keys[first], last_key = left.keys[end - 1];
  const Axis& axis = grid.axes[grid.count - 1];
  const uint4 reach = axis.around(axis.step_in(first_key), axis.step_in(last_key));
  u32 cells = 1;
  for (u32 a = 1; a < grid.count; a++) cells *= 3;
  // Cells are numbered in key order, so under a mirror the first half lie before the block, unless it is at a wall.
  for (u32 base = from > 0 && !WRAPS ? cells / 2 : 0; base < cells; base += 32) {
    u32 cell = base + lane_index(), starts[2] = {}, stops[2] = {};
    bool exists = cell < cells;
    u64 prefix = first_key >> grid.bits << grid.bits;
    for (int a = (int)grid.count - 2; a >= 0; a--, cell /= 3) {
      const u32 own = grid.axes[a].step_in(first_key), step = WRAPS ? grid.axes[a].beside(own, cell % 3) : own + cell % 3 - 1;
      exists &= step <= grid.axes[a].last;
      prefix += (u64)step << grid.axes[a].shift;
    }
    if (exists) {
      starts[0] = first_at_least(right.keys, from, to, prefix + reach.x);
      stops[0] = first_at_least(right.keys, starts[0], to, prefix + reach.y);
    }
    if (WRAPS && exists && reach.z < reach.w) {
      starts[1] = first_at_least(right.keys, stops[0], to, prefix + reach.z);
      stops[1] = first_at_least(right.keys, starts[1], to, prefix + reach.w);
    }
    u32 runs = (starts[0] < stops[0]) | (starts[1] < stops[1]) << 1;
    for (u32 found = __ballot_sync(WARP, runs); found;) {
      const u32 lane = WRAPS ? __ffs(found) - 1 : take_bit(found);
      const bool second = WRAPS && runs == 2;
      visit(__shfl_sync(WARP, second ? starts[1] : starts[0], lane), __shfl_sync(WARP, second ? stops[1] : stops[0], lane));
      if (WRAPS && lane == lane_index()) runs &= runs - 1;
      if (WRAPS) found = __ballot_sync(WARP, runs);
    }
  }
}
