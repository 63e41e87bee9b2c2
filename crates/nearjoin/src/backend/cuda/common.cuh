// Types and helpers for every kernel. Each struct has a twin of the same layout in the Rust file that launches it.
#pragma once

typedef unsigned int u32;
typedef unsigned long long u64;

// The number type of the direct kernel and the tree: `Precision` in space/bound.rs.
#ifndef DOUBLE
#define DOUBLE 0
#endif
#if DOUBLE
typedef double real;
#else
typedef float real;
#endif

// Under a metric that has a `Scoring` (space/scoring.rs): what it compares, and whether its rows have sizes.
#ifndef SCORED
#define SCORED 0
#define BITS 0
#define SIZED 0
#endif

constexpr u32 WARP = 0xffffffffu;
// Rows in a tile of the working copy, which holds one line of TILE values for each column.
constexpr u32 TILE = 32;

// The values of `Output` and `Pairing` in backend/worker.rs and data/query.rs.
constexpr u32 OUTPUT_TOTAL = 0;
constexpr u32 PAIRING_OTHERS = 1, PAIRING_LATER = 2;
// The values of `Norm` in space/norm.rs.
constexpr u32 NORM_SQUARES = 0, NORM_SUM = 1;

// Input values, row by row.
struct Table {
  const void* values;
  const double* lengths;  // that rows are divided by, or null
  const double* periods;  // of the box, or null
  double constant;        // of the metric
  u32 columns;
  u32 wide;  // double, not float

  __device__ double value(u32 row, u32 column) const {
    const u64 at = (u64)row * columns + column;
    const double stored = wide ? ((const double*)values)[at] : ((const float*)values)[at];
    return lengths ? __ddiv_rn(stored, lengths[row]) : stored;
  }

  // A row of bits.
  __device__ const u32* words(u32 row) const { return (const u32*)values + (u64)row * columns; }

#if SIZED
  __device__ double size(u32 row) const;
#endif
};

// Rows in index order.
struct Layout {
  const u32* rows;
  const u64* keys;      // of the groups, and the grid or the sizes
  const real* boxes;    // of the tree
  const real* tiles;    // the working copy, in the form that the kernel reads
  const uint2* terms;   // of the matrix kernel: a gap and an offset for each padded position, then for each 128 of them
  const real* periods;  // of the working copy, in a box
  const uint2* spans;   // on the left, if rows have groups or sizes: the right positions that each position may meet
  u64 count;
};

// The blocks of a layout. They start every `size` positions, unless there is a list of `starts`.
struct Blocks {
  const u32* starts;
  u32 size, positions;

  __device__ u32 start(u32 block) const { return starts ? starts[block] : min(block * size, positions); }
};

// The matrix kernel's arrays have room to read a whole block from any position.
__device__ __forceinline__ u64 padded_rows(u64 count) { return (count + 127) / 128 * 128 + 512; }

// What a task adds up on the card.
struct Totals {
  u64 slots;  // of the record buffer that were asked for, which may be more than it has
  u64 pairs, records, evaluated, rechecked;
  double spent;  // of its quota
  u64 is_overrun;
};

__device__ __forceinline__ u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ u32 lane_index() { return threadIdx.x % 32; }

// Removes the lowest set bit of `mask` and returns its place.
__device__ __forceinline__ u32 take_bit(u32& mask) {
  const u32 bit = __ffs(mask) - 1;
  mask &= mask - 1;
  return bit;
}

__device__ __forceinline__ u32 least_in_warp(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(WARP, value);
#else
  for (u32 step = 16; step > 0; step /= 2) value = min(value, __shfl_xor_sync(WARP, value, step));
  return value;
#endif
}

// These take no negative value.
__device__ __forceinline__ float least_in_warp(float value) { return __uint_as_float(least_in_warp(__float_as_uint(value))); }
__device__ __forceinline__ double least_in_warp(double value) {
  const u32 own = __double2hiint(value), high = least_in_warp(own);
  return __hiloint2double(high, least_in_warp(own == high ? (u32)__double2loint(value) : ~0u));
}

__device__ __forceinline__ float most_in_warp(float value) { return __uint_as_float(~least_in_warp(~__float_as_uint(value))); }
__device__ __forceinline__ double most_in_warp(double value) {
  const u32 own = __double2hiint(value), high = ~least_in_warp(~own);
  return __hiloint2double(high, ~least_in_warp(own == high ? ~(u32)__double2loint(value) : ~0u));
}

// The word that has the sign and the exponent.
__device__ __forceinline__ u32 leading_bits(float value) { return __float_as_uint(value); }
__device__ __forceinline__ u32 leading_bits(double value) { return __double2hiint(value); }

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ffull << 52); }

#if SIZED
__device__ __forceinline__ double Table::size(u32 row) const {
  u32 set = 0;
  for (u32 c = 0; BITS && c < columns; c++) set += __popc(words(row)[c]);
  const double measure = BITS ? set : lengths[row];
  return SIZE;
}
#endif

// A word that orders as the bits of a double do, and back.
__device__ __forceinline__ long long in_order(long long bits) { return bits ^ (u64)(bits >> 63) >> 1; }

// Adds the values of a whole warp to `total`.
__device__ __forceinline__ void add_from_warp(u64* total, u64 value) {
  for (u32 step = 16; step > 0; step /= 2) value += __shfl_xor_sync(WARP, value, step);
  if (lane_index() == 0 && value) atomicAdd(total, value);
}

// The first place in `from..to` whose value is at least `wanted`.
__device__ __forceinline__ u32 first_at_least(const u64* values, u32 from, u32 to, u64 wanted) {
  while (from < to) {
    const u32 middle = from + (to - from) / 2;
    if (values[middle] < wanted) from = middle + 1;
    else to = middle;
  }
  return from;
}
