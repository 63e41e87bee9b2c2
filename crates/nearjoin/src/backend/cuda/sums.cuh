// The direct kernel's sums. Each lane has one left row, and keeps its sums against a whole tile of right rows in
// registers, so every value that is loaded serves 32 pairs. Compiled for COLUMNS, SHORTC and bound.cuh.
#pragma once
#include "bound.cuh"

// Columns that stay in registers, and columns between two looks at the sums under SHORTC.
constexpr u32 HELD = COLUMNS < 12 ? COLUMNS : 8, STRIDE = 8;

__device__ __forceinline__ void add_column(real (&sums)[TILE], real x, const real* line, real period) {
#pragma unroll
  for (u32 i = 0; i < TILE; i += 4) {
#if DOUBLE
    const double2 a = __ldg((const double2*)(line + i)), b = __ldg((const double2*)(line + i + 2));
    const real differences[4] = {x - a.x, x - a.y, x - b.x, x - b.y};
#else
    const float4 y = __ldg((const float4*)(line + i));
    const real differences[4] = {x - y.x, x - y.y, x - y.z, x - y.w};
#endif
#pragma unroll
    for (u32 j = 0; j < 4; j++) sums[i + j] = add_difference(sums[i + j], nearest_image(differences[j], period));
  }
}

__device__ __forceinline__ bool any_in_reach(const real (&sums)[TILE], real limit) {
  real nearest = sums[0];
#pragma unroll
  for (u32 i = 1; i < TILE; i++) nearest = fmin(nearest, sums[i]);
  return __any_sync(WARP, nearest <= limit);
}

// Shifts in the sign of each `limit - sum`.
__device__ __forceinline__ u32 at_most(const real (&sums)[TILE], real limit) {
  u32 above = 0;
#pragma unroll
  for (int i = TILE - 1; i >= 0; i--) above = __funnelshift_l(leading_bits(limit - sums[i]), above, 1);
  return ~above;
}

// The mask of the positions from `base` that lie in `start..end`.
__device__ __forceinline__ u32 inside(u32 base, u32 start, u32 end) {
  const u32 from = min(max(start, base) - base, 32u), to = min(max(end, base) - base, 32u);
  return (u32)(~0ull << from) & ~(u32)(~0ull << to);
}

// A lane's row of the working copy.
struct OwnRow {
  const real* xs;
  real held[HELD], total = 0;

  __device__ __forceinline__ OwnRow(const Layout& left, u32 position)
      : xs(left.tiles + (u64)(position / TILE) * COLUMNS * TILE + position % TILE) {
#pragma unroll
    for (u32 c = 0; c < HELD; c++) held[c] = xs[c * TILE];
    for (u32 c = 0; c < COLUMNS; c++) total = add_difference(total, xs[c * TILE]);
  }

  // For a column that is known at compile time.
  __device__ __forceinline__ real value(u32 c) const { return c < HELD ? held[c] : __ldg(xs + c * TILE); }

  // The sum against one place of a right tile.
  __device__ __forceinline__ real sum(const Layout& right, u32 tile, u32 place) const {
    const real* ys = right.tiles + (u64)tile * COLUMNS * TILE + place;
    real sum = 0;
    auto add = [&](u32 c, real x) { sum = add_difference(sum, nearest_image(x - __ldg(ys + c * TILE), period_of(right, c))); };
#pragma unroll
    for (u32 c = 0; c < HELD; c++) add(c, held[c]);
#pragma unroll 4
    for (u32 c = HELD; c < COLUMNS; c++) add(c, __ldg(xs + c * TILE));
    return sum;
  }

  // Adds up the differences from a right tile, and returns whether any lane has a sum within its `limit`. If none has,
  // the sums may be partial. Called by the whole warp.
  __device__ __forceinline__ bool reaches(const Layout& right, u32 tile, real limit, real (&sums)[TILE]) const {
    const real* ys = right.tiles + (u64)tile * COLUMNS * TILE;
#pragma unroll
    for (u32 c = 0; c < HELD; c++) add_column(sums, held[c], ys + c * TILE, period_of(right, c));
#pragma unroll 1
    for (u32 done = HELD; done < COLUMNS; done += STRIDE) {
      if (SHORTC && !any_in_reach(sums, limit)) break;
#pragma unroll
      for (u32 c = done; c < done + STRIDE; c++) {
        if (COLUMNS % STRIDE == 0 || c < COLUMNS) add_column(sums, __ldg(xs + c * TILE), ys + c * TILE, period_of(right, c));
      }
    }
    return any_in_reach(sums, limit);
  }
};
