// Exact sums in fixed point, as in data/sum.rs. A digit stands for 32 bits, and its word has room for the carries of 2^31 values.
#pragma once
#include "common.cuh"

// A number as a magnitude times a power of two. Its `place` counts from 2^-1088, below the last bit of any double.
struct Term {
  static constexpr u32 ONE = 1088;
  u64 magnitude;
  u32 place;
  bool is_negative;

  // It must be finite.
  static __device__ __forceinline__ Term of(double value) {
    const u64 bits = __double_as_longlong(value);
    const u32 exponent = bits >> 52 & 0x7ff;
    return {(bits & ((1ull << 52) - 1)) | (u64)(exponent > 0) << 52, max(exponent, 1u) + 13, (long long)bits < 0};
  }

  // Calls `add(digit, piece)` for each digit that it covers.
  template <class Add>
  __device__ __forceinline__ void spread(Add add) const {
    const u64 low = magnitude << place % 32, pieces[3] = {low & 0xffffffffu, low >> 32, magnitude >> 32 >> (32 - place % 32)};
#pragma unroll
    for (u32 i = 0; i < 3; i++) {
      if (pieces[i]) add(place / 32 + i, is_negative ? 0 - pieces[i] : pieces[i]);
    }
  }
};
