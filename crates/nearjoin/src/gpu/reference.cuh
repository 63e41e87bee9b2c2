// The reference distance, as in prepare/reference.rs. The rounding intrinsics keep the compiler from fusing.
// Compiled for NORM and COSINE.
#pragma once
#include "common.cuh"

struct Reference {
  Table left, right;

  template <class A, class B>
  __device__ __forceinline__ double typed(u32 left_row, u32 right_row) const {
    const A* xs = (const A*)left.values + (u64)left_row * left.columns;
    const B* ys = (const B*)right.values + (u64)right_row * left.columns;
    const double left_length = COSINE ? left.lengths[left_row] : 1, right_length = COSINE ? right.lengths[right_row] : 1;
    double total = 0;
    auto add = [&](double x, double y) {
      const double difference = COSINE ? __dsub_rn(__ddiv_rn(x, left_length), __ddiv_rn(y, right_length)) : __dsub_rn(x, y);
      if (NORM == NORM_SQUARES) total = __dadd_rn(total, __dmul_rn(difference, difference));
      else total = NORM == NORM_SUM ? __dadd_rn(total, fabs(difference)) : fmax(total, fabs(difference));
    };
    // Each thread reads rows of its own, so wide loads matter.
    if (sizeof(A) + sizeof(B) == 8 && left.columns % 4 == 0) {
#pragma unroll 2
      for (u32 c = 0; c < left.columns; c += 4) {
        const float4 x = __ldg((const float4*)(xs + c)), y = __ldg((const float4*)(ys + c));
        add(x.x, y.x), add(x.y, y.y), add(x.z, y.z), add(x.w, y.w);
      }
    } else {
#pragma unroll 2
      for (u32 c = 0; c < left.columns; c++) add(__ldg(xs + c), __ldg(ys + c));
    }
    return COSINE ? __dmul_rn(total, 0.5) : NORM == NORM_SQUARES ? __dsqrt_rn(total) : total;
  }

  __device__ __forceinline__ double distance(u32 left_row, u32 right_row) const {
    if (left.wide) return right.wide ? typed<double, double>(left_row, right_row) : typed<double, float>(left_row, right_row);
    return right.wide ? typed<float, double>(left_row, right_row) : typed<float, float>(left_row, right_row);
  }
};
