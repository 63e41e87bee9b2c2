// The reference distance, as in space/reference.rs. The rounding intrinsics keep the compiler from fusing.
// Compiled for NORM, PERIODIC, NORMALIZED and WIDE (32 columns or more), and for the metric's formulas.
#pragma once
#include "conditions.cuh"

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

// Value i of the floats or doubles in 16 bytes.
template <class T>
__device__ __forceinline__ double value_in(uint4 bytes, u32 i) {
  const u32 words[4] = {bytes.x, bytes.y, bytes.z, bytes.w};
  return sizeof(T) == 4 ? __uint_as_float(words[i]) : __hiloint2double(words[(2 * i + 1) % 4], words[2 * i % 4]);
}

// Divides by a row's length, to the same bits as a division and many times sooner. A reciprocal in two parts gives a quotient within
// one unit of the last place, and by Markstein's theorem one step from there rounds correctly, unless something underflows.
struct Divisor {
  double length, high, low;

  __device__ __forceinline__ Divisor(double length)
      : length(length), high(__drcp_rn(length)), low(__dmul_rn(__fma_rn(-length, high, 1), high)) {}

  // Of a value that was stored as a `T`.
  template <class T>
  __device__ __forceinline__ double quotient(double value) const {
    if (sizeof(T) == 8 && value != 0 && fabs(value) < 1e-100) return __ddiv_rn(value, length);
    const double near = __fma_rn(value, high, __dmul_rn(value, low));
    return __fma_rn(__fma_rn(-near, length, value), high, near);
  }
};

struct Reference {
  Table left, right;
  Conditions conditions;

  template <class A, class B>
  __device__ __forceinline__ double typed(u32 left_row, u32 right_row) const {
    const A* xs = (const A*)left.values + (u64)left_row * left.columns;
    const B* ys = (const B*)right.values + (u64)right_row * left.columns;
    const Divisor own(NORMALIZED ? left.lengths[left_row] : 1), other(NORMALIZED ? right.lengths[right_row] : 1);
    double total = 0;
    auto add = [&](u32 c, double x, double y) {
      if (SCORED) return (void)(total = __dadd_rn(total, __dmul_rn(x, y)));
      double difference = NORMALIZED ? __dsub_rn(own.quotient<A>(x), other.quotient<B>(y)) : __dsub_rn(x, y);
      if (PERIODIC) difference = fmin(fabs(difference), __dsub_rn(left.periods[c], fabs(difference)));
      if (NORM == NORM_SQUARES) total = __dadd_rn(total, __dmul_rn(difference, difference));
      else total = NORM == NORM_SUM ? __dadd_rn(total, fabs(difference)) : fmax(total, fabs(difference));
    };
    // Each thread reads rows of its own, so wide loads matter.
    constexpr u32 EACH = 16 / sizeof(B);
    if (sizeof(A) == sizeof(B) && left.columns % EACH == 0) {
      auto add_word = [&](u32 c, uint4 y) {
        const uint4 x = __ldg((const uint4*)(xs + c));
#pragma unroll
        for (u32 i = 0; i < EACH; i++) add(c + i, value_in<B>(x, i), value_in<B>(y, i));
      };
      u32 c = 0;
      // Memory is far quicker in whole lines.
      for (; WIDE && c + 8 * EACH <= left.columns; c += 8 * EACH) {
        uint4 line[8];
#pragma unroll
        for (u32 i = 0; i < 8; i++) line[i] = __ldg((const uint4*)(ys + c) + i);
#pragma unroll
        for (u32 i = 0; i < 8; i++) add_word(c + EACH * i, line[i]);
      }
#pragma unroll 2
      for (; c < left.columns; c += EACH) add_word(c, __ldg((const uint4*)(ys + c)));
    } else {
#pragma unroll 2
      for (u32 c = 0; c < left.columns; c++) add(c, __ldg(xs + c), __ldg(ys + c));
    }
    return distance_of(total, 0);
  }

  __device__ __forceinline__ double of_bits(u32 left_row, u32 right_row) const {
    const u32 *xs = left.words(left_row), *ys = right.words(right_row);
    u32 differing = 0, either = 0;
    auto add = [&](u32 x, u32 y) { differing += __popc(x ^ y), either += __popc(x | y); };
    if (left.columns % 4 == 0) {
#pragma unroll 2
      for (u32 c = 0; c < left.columns; c += 4) {
        const uint4 x = __ldg((const uint4*)(xs + c)), y = __ldg((const uint4*)(ys + c));
        add(x.x, y.x), add(x.y, y.y), add(x.z, y.z), add(x.w, y.w);
      }
    } else {
      for (u32 c = 0; c < left.columns; c++) add(__ldg(xs + c), __ldg(ys + c));
    }
    return distance_of(differing, either);
  }

  __device__ __forceinline__ double distance_of(double total, [[maybe_unused]] double either) const {
    [[maybe_unused]] const double constant = left.constant;
    return DISTANCE;
  }

  __device__ __forceinline__ double distance(u32 a, u32 b) const {
    if (BITS) return of_bits(a, b);
    if (left.wide) return right.wide ? typed<double, double>(a, b) : typed<double, float>(a, b);
    return right.wide ? typed<float, double>(a, b) : typed<float, float>(a, b);
  }

  // Of a pair that the conditions have admitted. It is NaN if that fails one after all.
  __device__ __forceinline__ double weighed(u32 a, u32 b) const { return conditions.weighed(a, b, distance(a, b)); }

  // Round a left row.
  __device__ __forceinline__ double radius(double distance, [[maybe_unused]] u32 row) const {
#if SIZED
    [[maybe_unused]] const double size = left.size(row);
#endif
    [[maybe_unused]] const double constant = left.constant;
    return RADIUS;
  }
};
