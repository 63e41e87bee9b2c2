// Watches a search's counters against its quota. backend/quota.rs explains it.
#pragma once
#include "common.cuh"

struct Quota {
  float evaluated, rechecked;
};

// A warp's account with the quota.
struct Meter {
  u32 tiles = 0;
  float reported = 0;

  // Called by the whole warp for each tile, with each lane's counters so far. Returns whether to stop. The kernel takes `units`
  // from the counter `next`.
  __device__ __forceinline__ bool stops(Quota quota, u64 evaluated, u64 records, u64 rechecked, u32* next, u32 units,
                                        Totals* totals) {
    if (++tiles % 64 != 0 || quota.rechecked == 0) return false;
    float own = fmaxf((float)evaluated - (float)records * PAIRS_FOR_RECORD, 0) * quota.evaluated +
                fmaxf((float)rechecked - (float)records * RECHECKS_FOR_RECORD, 0) * quota.rechecked;
    for (u32 step = 16; step > 0; step /= 2) own += __shfl_xor_sync(WARP, own, step);
    bool stop = false;
    if (lane_index() == 0) {
      const u32 taken = *(volatile u32*)next;
      const float spent = atomicAdd(&totals->spent, (double)(own - reported)) + (own - reported);
      stop = taken >= STOP;
      if (!stop && spent > fmaxf(fminf((float)taken / units, 1), HEAD_START_PERCENT / 100.0f)) {
        atomicMax(&totals->is_overrun, 1ull), atomicMax(next, (u32)STOP);
        stop = true;
      }
    }
    reported = own;
    return __any_sync(WARP, stop);
  }
};
