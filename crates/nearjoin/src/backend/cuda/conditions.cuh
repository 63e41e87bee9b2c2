// What a pair must meet beside its distance, as in data/operands.rs. Without CONDITIONS there are none.
#pragma once
#include "common.cuh"

#ifndef CONDITIONS
#define CONDITIONS 0
#endif

// The values of `Check` in conditions.rs.
enum : u64 { DIFFER, INTEGERS, FLOATS, RADII, CORES };

// It has a word for each row of each side.
struct Condition {
  const u64 *left, *right;
  u64 check, width;
};

struct Conditions {
  const Condition* each;
  u32 count;
  u32 are_measured;  // whether a pair that they admit may still fail for its distance

  // Those of some pairs of one left row that the words alone do not rule out. `other(bit)` is the right row of a bit of the mask.
  template <class Other>
  __device__ __forceinline__ u32 admitted(u32 row, u32 mask, Other other) const {
    for (u32 place = 0; CONDITIONS && mask && place < count; place++) {
      const Condition own = each[place];
      if (own.check >= RADII) continue;
      const u64 a = own.left[row];
      for (u32 rest = mask; rest;) {
        const u32 bit = take_bit(rest);
        if (!holds(own, a, __ldg(own.right + other(bit)))) mask ^= 1u << bit;
      }
    }
    return mask;
  }

  // What a pair's distance counts as. It is NaN if the pair fails.
  __device__ __forceinline__ double weighed(u32 row, u32 other, double distance) const {
    for (u32 place = 0; CONDITIONS && place < count; place++) {
      const Condition own = each[place];
      if (own.check < RADII) continue;
      const double a = __longlong_as_double(own.left[row]), b = __longlong_as_double(own.right[other]);
      if (own.check == CORES) distance = fmax(distance, fmax(a, b));
      else if (distance > __dadd_rn(a, b)) return __longlong_as_double(-1);
    }
    return distance;
  }

  static __device__ __forceinline__ bool holds(const Condition& own, u64 a, u64 b) {
    if (own.check == DIFFER) return a != b;
    if (own.check == INTEGERS) return max(a, b) - min(a, b) <= own.width;
    auto value = [](u64 word) { return __longlong_as_double(in_order(word ^ 1ull << 63)); };
    return a == b || fabs(__dsub_rn(value(a), value(b))) <= __longlong_as_double(own.width);
  }
};
