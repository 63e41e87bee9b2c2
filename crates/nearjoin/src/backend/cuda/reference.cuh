// The reference distance, as in space/reference.rs. The rounding intrinsics keep the compiler from fusing.
// Compiled for NORM, PERIODIC, NORMALIZED and WIDE (32 columns or more), and for the metric's formulas DISTANCE and RADIUS.
#pragma once
#include "common.cuh"

template <u32 TERMS>
__device__ __forceinline__ double arcsine_series(double x) {
  double rest = 0;
#pragma unroll
  for (u32 n = TERMS; n > 0; n--) {
    const double ratio = (double)((2 * n - 1) * (2 * n - 1)) / (2 * n * (2 * n + 1));
    rest = __dmul_rn(__dmul_rn(__dmul_rn(x, x), ratio), __dadd_rn(1, rest));
  }
  return __dadd_rn(x, __dmul_rn(x, rest));
}

// As in space/metrics/haversine.rs.
__device__ __forceinline__ double arcsine(double x) {
  if (x < 1.0 / 1024) return arcsine_series<2>(x);
  if (x < 1.0 / 16) return arcsine_series<6>(x);
  const double angle = arcsine_series<24>(x <= 0.5 ? x : __dsqrt_rn(__dmul_rn(__dsub_rn(1, x), 0.5)));
  return x <= 0.5 ? angle : __dsub_rn(1.5707963267948966, __dmul_rn(2, angle));
}

struct Reference {
  Table left, right;

  // `ROUGHLY` multiplies by the reciprocals of the lengths, which is many times quicker than dividing.
  template <class A, class B, bool ROUGHLY>
  __device__ __forceinline__ double typed(u32 left_row, u32 right_row) const {
    const A* xs = (const A*)left.values + (u64)left_row * left.columns;
    const B* ys = (const B*)right.values + (u64)right_row * left.columns;
    const double left_length = NORMALIZED ? left.lengths[left_row] : 1, right_length = NORMALIZED ? right.lengths[right_row] : 1;
    const double left_scale = ROUGHLY ? 1 / left_length : 1, right_scale = ROUGHLY ? 1 / right_length : 1;
    double total = 0;
    auto add = [&](u32 c, double x, double y) {
      double difference = !NORMALIZED ? __dsub_rn(x, y)
                          : ROUGHLY ? x * left_scale - y * right_scale
                                    : __dsub_rn(__ddiv_rn(x, left_length), __ddiv_rn(y, right_length));
      if (PERIODIC) difference = fmin(fabs(difference), __dsub_rn(left.periods[c], fabs(difference)));
      if (NORM == NORM_SQUARES) total = __dadd_rn(total, __dmul_rn(difference, difference));
      else total = NORM == NORM_SUM ? __dadd_rn(total, fabs(difference)) : fmax(total, fabs(difference));
    };
    // Each thread reads rows of its own, so wide loads matter.
    if (sizeof(A) + sizeof(B) == 8 && left.columns % 4 == 0) {
      auto add_four = [&](u32 c, float4 y) {
        const float4 x = __ldg((const float4*)(xs + c));
        add(c, x.x, y.x), add(c + 1, x.y, y.y), add(c + 2, x.z, y.z), add(c + 3, x.w, y.w);
      };
      u32 c = 0;
      // Memory is far quicker in whole lines.
      for (; WIDE && c + 32 <= left.columns; c += 32) {
        float4 line[8];
#pragma unroll
        for (u32 i = 0; i < 8; i++) line[i] = __ldg((const float4*)(ys + c) + i);
#pragma unroll
        for (u32 i = 0; i < 8; i++) add_four(c + 4 * i, line[i]);
      }
#pragma unroll 2
      for (; c < left.columns; c += 4) add_four(c, __ldg((const float4*)(ys + c)));
    } else {
#pragma unroll 2
      for (u32 c = 0; c < left.columns; c++) add(c, __ldg(xs + c), __ldg(ys + c));
    }
    [[maybe_unused]] const double constant = left.constant;
    return DISTANCE;
  }

  template <bool ROUGHLY = false>
  __device__ __forceinline__ double distance(u32 a, u32 b) const {
    if (left.wide) return right.wide ? typed<double, double, ROUGHLY>(a, b) : typed<double, float, ROUGHLY>(a, b);
    return right.wide ? typed<float, double, ROUGHLY>(a, b) : typed<float, float, ROUGHLY>(a, b);
  }

  __device__ __forceinline__ double radius(double distance) const {
    [[maybe_unused]] const double constant = left.constant;
    return RADIUS;
  }

  __device__ __forceinline__ bool within(u32 a, u32 b, double eps) const {
    if (NORMALIZED) {
      // The two chords differ by less than a hundredth of this margin, even in 65,536 columns.
      const double chord = radius(distance<true>(a, b)), excess = chord - radius(eps);
      if (fabs(excess) > 1e-9 * (1 + chord)) return excess < 0;
    }
    return distance(a, b) <= eps;
  }
};
