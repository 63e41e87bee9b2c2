// Rotates a table's rows, as `Rotation::apply` in space/rotation.rs does. Each gets `width` values: its head, and then its tail.
#include "frame.cuh"

struct Limits {
  double longest, error, tail;
};

// Reads a column of every eighth row from `row` on, undivided. With no division between them, the loads do not wait for each other.
template <typename Stored, u32 COUNT>
__device__ __forceinline__ void fetch(const Table& table, u32 row, u32 last, u32 column, double (&values)[COUNT]) {
#pragma unroll
  for (u32 i = 0; i < COUNT; i++) values[i] = ((const Stored*)table.values)[(u64)min(row + 8 * i, last) * table.columns + column];
}

// A block of 256 threads multiplies 128 rows, from `first` on, by 64 axes. A thread keeps 8 rows by 4 axes.
extern "C" __global__ void __launch_bounds__(256, 2)
    find_heads(Frame frame, const double* medians, const float* axes, u32 width, u32 first, u32 end, float* values, double* squares) {
  constexpr u32 ROWS = 128, AXES = 64, DEPTH = 32;
  __shared__ __align__(16) float xs[DEPTH][ROWS + 4], ys[DEPTH][AXES + 4];
  __shared__ double lengths[ROWS];
  const u32 columns = frame.table.columns, bands = (width - 1 + AXES - 1) / AXES;
  const u32 start = first + blockIdx.x / bands * ROWS, first_axis = blockIdx.x % bands * AXES, warp = threadIdx.x / 32;
  const u32 own_row = threadIdx.x / 16 * 8, own_axis = threadIdx.x % 16 * 4;
  float sums[8][4] = {};
  double square[ROWS / 8] = {};
  if (threadIdx.x < ROWS && frame.table.lengths) lengths[threadIdx.x] = frame.table.lengths[min(start + threadIdx.x, end - 1)];
  __syncthreads();
  for (u32 done = 0; done < columns; done += DEPTH) {
    const u32 column = done + lane_index(), read = min(column, columns - 1);
    const double median = medians[read];
    double stored[ROWS / 8];
    if (frame.table.wide) fetch<double>(frame.table, start + warp, end - 1, read, stored);
    else fetch<float>(frame.table, start + warp, end - 1, read, stored);
#pragma unroll
    for (u32 i = 0; i < ROWS / 8; i++) {
      const double seen = frame.table.lengths ? __ddiv_rn(stored[i], lengths[warp + 8 * i]) : stored[i];
      const double centred = __dmul_rn(__dsub_rn(seen, median), frame.scale);
      const float value = column < columns ? fmin(fmax(centred, -frame.clamp), frame.clamp) : 0;
      xs[lane_index()][warp + 8 * i] = value;
      if (first_axis == 0) square[i] += (double)value * value;
    }
#pragma unroll
    for (u32 i = warp; i < AXES; i += 8) {
      ys[lane_index()][i] = first_axis + i < width - 1 && column < columns ? axes[(u64)(first_axis + i) * columns + column] : 0;
    }
    __syncthreads();
#pragma unroll
    for (u32 c = 0; c < DEPTH; c++) {
      const float4 a = *(const float4*)&xs[c][own_row], b = *(const float4*)&xs[c][own_row + 4], y = *(const float4*)&ys[c][own_axis];
      const float x[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
      for (u32 i = 0; i < 8; i++) sums[i][0] += x[i] * y.x, sums[i][1] += x[i] * y.y, sums[i][2] += x[i] * y.z, sums[i][3] += x[i] * y.w;
    }
    __syncthreads();
  }
#pragma unroll
  for (u32 i = 0; i < 32; i++) {
    const u32 row = start + own_row + i / 4, axis = first_axis + own_axis + i % 4;
    if (row < end && axis < width - 1) values[(u64)row * width + axis] = sums[i / 4][i % 4];
  }
  if (first_axis > 0) return;
#pragma unroll
  for (u32 i = 0; i < ROWS / 8; i++) {
    for (u32 step = 16; step > 0; step /= 2) square[i] += __shfl_xor_sync(WARP, square[i], step);
    if (lane_index() == 0 && start + warp + 8 * i < end) squares[start + warp + 8 * i] = square[i];
  }
}

// A warp serves each row.
extern "C" __global__ void find_tails(Limits limits, const double* squares, u32 width, u32 first, u32 end, float* values, float* errors) {
  constexpr double ROUNDING = 1.01 / (1 << 24);
  const u64 row = first + thread_index() / 32;
  if (row >= end) return;
  float* head = values + row * width;
  const double square = squares[row], length = sqrt(square), factor = fmin(limits.longest / length, 1.0);
  double head_square = 0;
  for (u32 axis = lane_index(); axis < width - 1; axis += 32) {
    head_square += (double)head[axis] * head[axis];
    if (factor < 1) head[axis] *= factor;
  }
  for (u32 step = 16; step > 0; step /= 2) head_square += __shfl_xor_sync(WARP, head_square, step);
  if (lane_index() > 0) return;
  const double tail = sqrt(fmax(square - head_square, 0.0)), in_head = limits.error * length + 1e-30;
  const double in_square = in_head * (2 * sqrt(head_square) + in_head) + 1e-12 * square, in_tail = in_square / fmax(tail, sqrt(in_square));
  head[width - 1] = tail * factor - limits.tail;
  errors[row] = __double2float_ru(factor * (hypot(in_head, in_tail) + 4 * ROUNDING * length) + 2 * ROUNDING * limits.tail);
}
