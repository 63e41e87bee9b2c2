// Multiplies 64 rows by 128 rows with the matrix kernel's own instructions, for the host to check.
#include "ptx.cuh"

// Operands are in groups of 8 columns, as `multiply` takes them, and `chunks` is the number of 64 columns.
extern "C" __global__ void __launch_bounds__(128) self_test(const uint4* left, const uint4* right, u32 chunks, float* products) {
  __shared__ __align__(128) uint4 a[8 * 64], b[8 * 128];
  float sums[64] = {};
  for (u32 chunk = 0; chunk < chunks; chunk++) {
    for (u32 i = threadIdx.x; i < 8 * 64; i += 128) a[i] = left[chunk * 8 * 64 + i];
    for (u32 i = threadIdx.x; i < 8 * 128; i += 128) b[i] = right[chunk * 8 * 128 + i];
    publish_shared();
    __syncthreads();
    multiply<4, 64>(sums, a, b, chunk > 0);
    __syncthreads();
  }
#pragma unroll
  for (u32 i = 0; i < 64; i++) {
    const u32 row = threadIdx.x / 32 * 16 + lane_index() / 4 + i / 2 % 2 * 8;
    products[row * 128 + i / 4 * 8 + lane_index() % 4 * 2 + i % 2] = sums[i];
  }
}
