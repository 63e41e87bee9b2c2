// The reference distance, as in prepare/reference.rs. The rounding intrinsics keep the compiler from fusing.
#pragma once
#include "common.cuh"

struct Reference {
  Table left, right;

  template <class A, class B>
  __device__ __forceinline__ double typed(u32 left_row, u32 right_row) const {
    const A* x = (const A*)left.values + (u64)left_row * left.columns;
    const B* y = (const B*)right.values + (u64)right_row * left.columns;
    double sum = 0;
#pragma unroll 4
    for (u32 c = 0; c < left.columns; c++) {
      const double difference = __dsub_rn(__ldg(x + c), __ldg(y + c));
      sum = __dadd_rn(sum, __dmul_rn(difference, difference));
    }
    return __dsqrt_rn(sum);
  }

  __device__ __forceinline__ double distance(u32 left_row, u32 right_row) const {
    if (left.wide) return right.wide ? typed<double, double>(left_row, right_row) : typed<double, float>(left_row, right_row);
    return right.wide ? typed<float, double>(left_row, right_row) : typed<float, float>(left_row, right_row);
  }
};
