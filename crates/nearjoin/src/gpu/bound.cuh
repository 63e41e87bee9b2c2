// The error bound of the direct kernel. prepare/bound.rs derives it.
#pragma once

// A computed sum above `maybe` is surely out, and one of at most `sure` is surely in.
struct Limits {
  float maybe, sure;
};

struct Bound {
  double outer, inner, rounding, summing, unclamped;

  __device__ Limits limits(double length) const {
    const double far = outer + rounding * length, near = inner - rounding * length;
    const double sure = near > 0 && length <= unclamped ? near * near * (1 - summing) : -1;
    return {__double2float_ru(far * far * (1 + summing)), __double2float_rd(sure)};
  }
};
