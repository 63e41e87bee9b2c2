// The arithmetic of the direct kernel and the tree, and its error bound. space/bound.rs derives it. Compiled for
// NORM and PERIODIC.
#pragma once
#include "common.cuh"

__device__ __forceinline__ float add_difference(float total, float difference) {
  if (NORM == NORM_SQUARES) return fmaf(difference, difference, total);
  return NORM == NORM_SUM ? total + fabsf(difference) : fmaxf(total, fabsf(difference));
}

__device__ __forceinline__ float period_of(const Layout& layout, u32 column) { return PERIODIC ? __ldg(layout.periods + column) : 0; }

__device__ __forceinline__ float nearest_image(float difference, float period) {
  return PERIODIC ? fminf(fabsf(difference), period - fabsf(difference)) : difference;
}

// The gap between a box of tree.cuh and the values `low..=high`, in column c.
__device__ __forceinline__ float gap_to(const Layout& layout, const float* box, u32 c, float low, float high) {
  const float above = box[c * 64] - high, below = low - box[c * 64 + 32], gap = fmaxf(above, below);
  return fmaxf(PERIODIC ? fminf(gap, period_of(layout, c) + fminf(above, below)) : gap, 0.0f);
}

// A computed total above `maybe` is surely out, and one of at most `sure` is surely in.
struct Limits {
  float maybe, sure;
};

struct Bound {
  double outer, inner, rounding, summing, unclamped, walls;
  u64 norm;

  static __device__ double length_of(float total) { return NORM == NORM_SQUARES ? sqrtf(total) : total; }
  static __device__ double total_of(double distance) { return NORM == NORM_SQUARES ? distance * distance : distance; }

  // For a left row whose own values add up to `total`, against a row within `radius`.
  __device__ float largest_sum(double radius, float total) const {
    return __double2float_ru(total_of(radius + walls + rounding * length_of(total)) * (1 + summing));
  }

  __device__ Limits limits(float total) const {
    const double length = length_of(total), near = inner - rounding * length;
    const double sure = near > 0 && length <= unclamped ? total_of(near) * (1 - summing) : -1;
    return {largest_sum(outer, total), __double2float_rd(sure)};
  }
};
