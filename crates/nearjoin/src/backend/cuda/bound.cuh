// The arithmetic of the direct kernel and the tree, and its error bound. space/bound.rs derives it. Compiled for
// NORM, PERIODIC and DOUBLE.
#pragma once
#include "common.cuh"

__device__ __forceinline__ real add_difference(real total, real difference) {
  if (NORM == NORM_SQUARES) return fma(difference, difference, total);
  return NORM == NORM_SUM ? total + fabs(difference) : fmax(total, fabs(difference));
}

__device__ __forceinline__ real period_of(const Layout& layout, u32 column) { return PERIODIC ? __ldg(layout.periods + column) : 0; }

__device__ __forceinline__ real nearest_image(real difference, real period) {
  return PERIODIC ? fmin(fabs(difference), period - fabs(difference)) : difference;
}

// The gap between a box of tree.cuh and the values `low..=high`, in column c.
__device__ __forceinline__ real gap_to(const Layout& layout, const real* box, u32 c, real low, real high) {
  const real above = box[c * 64] - high, below = low - box[c * 64 + 32], gap = fmax(above, below);
  return fmax(PERIODIC ? fmin(gap, period_of(layout, c) + fmin(above, below)) : gap, (real)0);
}
static_assert(sizeof(fma(0.f, 0.f, 0.f)) + sizeof(fmax(0.f, 0.f)) + sizeof(fmin(0.f, 0.f)) + sizeof(fabs(0.f)) + sizeof(sqrt(0.f)) == 20,
              "floats stay floats");

// A computed total above `maybe` is surely out, and one of at most `sure` is surely in.
struct Limits {
  real maybe, sure;
};

struct Bound {
  double outer, inner, rounding, summing, unclamped, walls;
  u64 norm;

  static __device__ double length_of(real total) { return DOUBLE ? 0 : NORM == NORM_SQUARES ? sqrt(total) : total; }
  static __device__ double total_of(double distance) { return NORM == NORM_SQUARES ? distance * distance : distance; }

  // For a left row whose own values add up to `total`, against a row within `radius`.
  __device__ real largest_sum(double radius, real total) const {
    const double sum = total_of(radius + walls + rounding * length_of(total)) * (1 + summing);
    return DOUBLE ? (real)sum : __double2float_ru(sum);
  }

  __device__ Limits limits(real total) const {
    const double length = length_of(total), near = inner - rounding * length;
    const double sure = near > 0 && length <= unclamped ? total_of(near) * (1 - summing) : -1;
    return {largest_sum(outer, total), DOUBLE ? (real)sure : __double2float_rd(sure)};
  }
};
