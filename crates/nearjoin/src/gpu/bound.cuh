// The arithmetic of the direct kernel and the tree, and its error bound. prepare/bound.rs derives it.
#pragma once
#include "common.cuh"

__device__ __forceinline__ float add_difference(float total, float difference) {
  if (NORM == NORM_SQUARES) return fmaf(difference, difference, total);
  return NORM == NORM_SUM ? total + fabsf(difference) : fmaxf(total, fabsf(difference));
}

// A computed total above `maybe` is surely out, and one of at most `sure` is surely in.
struct Limits {
  float maybe, sure;
};

struct Bound {
  double outer, inner, rounding, summing, unclamped;
  u64 norm;

  static __device__ double length_of(float total) { return NORM == NORM_SQUARES ? sqrtf(total) : total; }
  static __device__ double total_of(double distance) { return NORM == NORM_SQUARES ? distance * distance : distance; }

  // For a left row whose own values add up to `total`, against a row within `radius`.
  __device__ float largest_sum(double radius, float total) const {
    return __double2float_ru(total_of(radius + rounding * length_of(total)) * (1 + summing));
  }

  __device__ Limits limits(float total) const {
    const double length = length_of(total), near = inner - rounding * length;
    const double sure = near > 0 && length <= unclamped ? total_of(near) * (1 - summing) : -1;
    return {largest_sum(outer, total), __double2float_rd(sure)};
  }
};
