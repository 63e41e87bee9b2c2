// The grid. index/grid.rs explains it.
#pragma once
#include "common.cuh"

struct Axis {
  double low, steps_per_unit;
  u32 column, shift, last, window;

  __device__ u32 step(double value) const { return fmin(fmax((value - low) * steps_per_unit, 0.0), (double)last); }
  __device__ u32 step_in(u64 key) const { return key >> shift & last; }
};

struct Grid {
  Axis axes[9];
  u32 count, bits;
};

// `for_each_range` of index.cuh. Each lane looks up one adjacent cell.
template <class Visit>
__device__ __forceinline__ void for_each_cell(const Grid& grid, const Layout& left, u32 first, u32 end,
                                              const Layout& right, u32 from, Visit visit) {
  const u64 first_key = left.keys[first], last_key = left.keys[end - 1];
  u64 low = 0, high = 1;
  u32 cells = 1;
  if (grid.count > 0) {
    const Axis& axis = grid.axes[grid.count - 1];
    low = max(axis.step_in(first_key), axis.window) - axis.window;
    high = (u64)min(axis.step_in(last_key) + axis.window, axis.last) + 1;
    for (u32 a = 1; a < grid.count; a++) cells *= 3;
  }
  // Cells are numbered in key order, so under a mirror the first half lie before the block.
  for (u32 base = from > 0 ? cells / 2 : 0; base < cells; base += 32) {
    u32 cell = base + lane_index(), start = 0, stop = 0;
    bool exists = cell < cells;
    u64 prefix = 0;
    for (int a = (int)grid.count - 2; a >= 0; a--, cell /= 3) {
      const u32 step = grid.axes[a].step_in(first_key) + cell % 3 - 1;
      exists &= step <= grid.axes[a].last;
      prefix += (u64)step << grid.axes[a].shift;
    }
    if (exists) {
      start = first_at_least(right.keys, from, right.count, prefix + low);
      stop = first_at_least(right.keys, start, right.count, prefix + high);
    }
    for (u32 found = __ballot_sync(WARP, start < stop); found;) {
      const u32 lane = take_bit(found);
      visit(__shfl_sync(WARP, start, lane), __shfl_sync(WARP, stop, lane));
    }
  }
}
