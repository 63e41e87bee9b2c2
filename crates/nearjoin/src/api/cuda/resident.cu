// Kernels for inputs that are on the card already, and for results that stay there.
#include "common.cuh"

// `Strided` in input.rs. Its steps count values.
struct Strided {
  const void* values;
  long long row_step, column_step;
  u32 columns, kind;
};
// The values of `Number` there.
enum : u32 { F16, BF16, F32, F64, I8, U8 };

__device__ __forceinline__ float from_half(u32 bits) {
  const u32 magnitude = (bits & 0x7fff) << 13;
  const float value = (bits & 0x7c00) == 0x7c00 ? __uint_as_float(magnitude | 0x7f800000)
                                                : __uint_as_float(magnitude) * __uint_as_float((127 + 112) << 23);
  return bits & 0x8000 ? -value : value;
}

// Copies the values row by row, as doubles if they are, and otherwise as floats.
extern "C" __global__ void pack(Strided from, u64 count, void* packed) {
  const u64 i = thread_index();
  if (i >= count) return;
  const long long at = (long long)(i / from.columns) * from.row_step + (long long)(i % from.columns) * from.column_step;
  float* floats = (float*)packed;
  switch (from.kind) {
    case F16: floats[i] = from_half(((const unsigned short*)from.values)[at]); break;
    case BF16: floats[i] = __uint_as_float((u32)((const unsigned short*)from.values)[at] << 16); break;
    case F32: floats[i] = ((const float*)from.values)[at]; break;
    case F64: ((double*)packed)[i] = ((const double*)from.values)[at]; break;
    case I8: floats[i] = ((const signed char*)from.values)[at]; break;
    case U8: floats[i] = ((const unsigned char*)from.values)[at]; break;
  }
}

// Sets `flawed` unless space/validate.rs would take every row as it is. Fills `lengths`, unless that is null.
extern "C" __global__ void check_rows(Table table, u32 rows, const double* periods, double* lengths, u32* flawed) {
  const u64 row = thread_index();
  if (row >= rows) return;
  bool sound = true;
  double square = 0;
#pragma unroll 8
  for (u32 c = 0; c < table.columns; c++) {
    const double value = table.value(row, c);
    sound &= fabs(value) <= 1e150;
    if (periods) sound &= periods[c] == infinity() || (value >= 0 && value < periods[c]);
    square = __dadd_rn(square, __dmul_rn(value, value));
  }
  if (lengths) lengths[row] = __dsqrt_rn(square), sound &= square > 0;
  if (!sound) atomicOr(flawed, 1u);
}

// Copies keys, and counts the rows of each below `limit`. `sizes[limit]` gets the highest, or the limit if any key is outside it.
extern "C" __global__ void number_keys(const void* keys, u32 wide, long long step, u32 rows, u32 limit, u32* numbers, u32* sizes) {
  const long long row = min(thread_index(), (u64)rows - 1);
  const u32 number = min((u64)(wide ? ((const long long*)keys)[row * step] : ((const int*)keys)[row * step]), (u64)limit);
  const bool exists = thread_index() < rows;
  // The first lane of each key adds for all that have it.
  const u32 alike = __match_any_sync(WARP, number) & __ballot_sync(WARP, exists), highest = ~least_in_warp(~number);
  if (lane_index() == 0) atomicMax(sizes + limit, highest);
  if (exists) numbers[row] = number;
  if (number < limit && __ffs(alike) == lane_index() + 1) atomicAdd(sizes + number, __popc(alike));
}

// Copies some rows of so many words each.
extern "C" __global__ void pick_rows(const u32* words, u32 width, const u32* rows, u64 count, u32* picked) {
  const u64 i = thread_index();
  if (i < count) picked[i] = words[(u64)rows[i / width] * width + i % width];
}

// The left row of each entry of a graph.
extern "C" __global__ void repeat_rows(const u64* offsets, u32 rows, u64 count, u32* left) {
  const u64 i = thread_index();
  if (i < count) left[i] = first_at_least(offsets, 0, rows, i + 1) - 1;
}

extern "C" __global__ void count_present(const u32* rows, u64 count, u32 absent, u64* total) {
  u64 present = 0;
  for (u64 i = thread_index(); i < count; i += (u64)gridDim.x * blockDim.x) present += rows[i] != absent;
  add_from_warp(total, present);
}
