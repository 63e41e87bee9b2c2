// All inline PTX: FP16 conversion, asynchronous copies with their barriers, and the tensor-core product: of FP16, or of BYTES, which may hold BITS.
// With WGMMA it uses Hopper's bulk copies and warpgroup products; without, sm_80's cp.async and mma.sync.
#pragma once
#include "common.cuh"

// Rounds to FP16, flushes a subnormal to zero, and leaves the value of the result in `rounded`.
__device__ __forceinline__ u32 to_half(double value, double& rounded) {
  unsigned short bits;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  if ((bits & 0x7c00) == 0) bits = 0;
  asm("cvt.f64.f16 %0, %1;" : "=d"(rounded) : "h"(bits));
  return bits;
}

#ifdef WGMMA
__device__ __forceinline__ u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ __forceinline__ void barrier_start(u64* barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void barrier_arrive(u64* barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier)) : "memory");
}

// Waits until the phase of this parity is over.
__device__ __forceinline__ void barrier_wait(u64* barrier, u32 parity) {
  for (u32 over = 0; !over;) {
    asm volatile("{ .reg .pred p;"
#if WGMMA
                 "mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
#else
                 "mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
#endif
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(over) : "r"(shared_address(barrier)), "r"(parity) : "memory");
  }
}

// Makes ordinary writes to shared memory visible to the copy engine and the tensor cores.
__device__ __forceinline__ void publish_shared() {
#if WGMMA
  asm volatile("fence.proxy.async;" ::: "memory");
#endif
}

// One warp starts copying `groups` runs of `rows` elements, from where `source(group)` says. The barrier's phase
// cannot end before they have landed.
template <class Source>
__device__ __forceinline__ void start_copy(uint4* target, u32 groups, u32 rows, u64* barrier, Source source) {
#if WGMMA
  if (lane_index() == 0) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(groups * rows * 16) : "memory");
  }
  __syncwarp();
  for (u32 group = lane_index(); group < groups; group += 32) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(shared_address(target + group * rows)), "l"(source(group)), "r"(rows * 16),
                 "r"(shared_address(barrier)) : "memory");
  }
#else
  for (u32 group = 0; group < groups; group++) {
    for (u32 row = lane_index(); row < rows; row += 32) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   ::"r"(shared_address(target + group * rows + row)), "l"(source(group) + row) : "memory");
    }
  }
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
#endif
  __syncwarp();
}

#if BYTES
typedef int Sum;
#define SUM(i) "+r"(sums[i])
#define WGMMA_SIGNS ""
#if BITS
#define WGMMA_FORM "k256.s32.b1.b1.and.popc"
#define MMA_FORM "k256.row.col.s32.b1.b1.s32.and.popc"
#else
#define WGMMA_FORM "k32.s32.s8.s8"
#define MMA_FORM "k32.row.col.s32.s8.s8.s32"
#endif
#else
typedef float Sum;
#define SUM(i) "+f"(sums[i])
#define WGMMA_FORM "k16.f32.f16.f16"
#define WGMMA_SIGNS ", 1, 1, 0, 0"
#define MMA_FORM "k16.row.col.f32.f16.f16.f32"
#endif

// Four warps multiply 64 left rows by 128 right rows over 32 * STEPS bytes, and add to `sums` or replace them.
// Operands are in shared memory as groups of 16 bytes: `left[group * LEFT_ROWS + row]`, `right[group * 128 + row]`.
// In the warp's own 16 rows, `sums[4 * j + 2 * h + e]` is row `lane / 4 + 8 * h` against `8 * j + 2 * (lane % 4) + e`.
template <u32 STEPS, u32 LEFT_ROWS>
__device__ __forceinline__ void multiply(Sum (&sums)[64], const uint4* left, const uint4* right, bool add) {
#if WGMMA
  // The address, then the strides between blocks of 8 rows and one group, along the columns and along the rows, in units of 16 bytes.
  const u64 a = shared_address(left) % (1 << 18) / 16 | (u64)LEFT_ROWS << 16 | 8ull << 32;
  const u64 b = shared_address(right) % (1 << 18) / 16 | 128ull << 16 | 8ull << 32;
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#define SUMS8(i) SUM(i), SUM(i + 1), SUM(i + 2), SUM(i + 3), SUM(i + 4), SUM(i + 5), SUM(i + 6), SUM(i + 7)
#define SUMS SUMS8(0), SUMS8(8), SUMS8(16), SUMS8(24), SUMS8(32), SUMS8(40), SUMS8(48), SUMS8(56)
#pragma unroll
  for (u32 step = 0; step < STEPS; step++) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128" WGMMA_FORM " {"
                 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,"
                 "%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,"
                 "%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, %64, %65, p" WGMMA_SIGNS "; }"
                 : SUMS : "l"(a + step * 2 * LEFT_ROWS), "l"(b + step * 2 * 128), "r"((u32)(add || step > 0)));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
#else
  const u32 lane = lane_index();
  auto load = [](u32(&fragment)[4], const uint4* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(shared_address(row)) : "memory");
  };
#pragma unroll
  for (u32 i = 0; i < 64; i++) sums[i] = add ? sums[i] : 0;
#pragma unroll
  for (u32 step = 0; step < STEPS; step++) {
    u32 a[4], b[4];
    load(a, left + (2 * step + lane / 16) * LEFT_ROWS + threadIdx.x / 32 % 4 * 16 + lane % 16);
#pragma unroll
    for (u32 j = 0; j < 16; j++) {
      if (j % 2 == 0) load(b, right + (2 * step + lane / 8 % 2) * 128 + 8 * j + lane / 16 * 8 + lane % 8);
      asm("mma.sync.aligned.m16n8" MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : SUM(4 * j), SUM(4 * j + 1), SUM(4 * j + 2), SUM(4 * j + 3)
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[j % 2 * 2]), "r"(b[j % 2 * 2 + 1]));
    }
  }
#endif
}
#endif
