// Makes the working copy that a filter kernel reads.
#include "frame.cuh"
#include "ptx.cuh"

// For the direct kernel. Positions past the end of the last tile hold a far-away point.
extern "C" __global__ void fill_tiles(Frame frame, const u32* rows, u32 count, float* tiles) {
  const u64 position = thread_index();
  if (position / TILE * TILE >= count) return;
  float* values = tiles + position / TILE * frame.table.columns * TILE + position % TILE;
  for (u32 c = 0; c < frame.table.columns; c++) {
    values[c * TILE] = position < count ? frame.working(rows[position], c) : -frame.clamp;
  }
}

// prepare/product.rs explains it.
struct Product {
  double scale, outer, inner, summing, slack, longest, caution;
  u64 columns;

  __device__ void terms(double square, double error_square, double& c, double& gap) const {
    c = -2 * longest;
    gap = __longlong_as_double(0x7ffull << 52);
    if (!(square <= longest)) return;
    const double r = (sqrt(error_square) * (1 + 1e-9) + sqrt(square) * 1e-9) * caution;
    const double error = summing * (square + (outer + 2 * r) * (outer + 2 * r)) + slack;
    c = fmax((square - outer * outer / 2) / 2 - r * (outer + r) - error, c);
    if (inner > 0) gap = fmax((square - inner * inner / 2) / 2 + r * inner + error - c, 0.0);
  }
};

// For the matrix kernel: `groups` arrays of 8 FP16 columns, and one more. The last two hold the row's `-c`, as three
// pieces, for use on the right and on the left. Each has the pieces' weights where the other has its pieces, so
// their product is `-c(x) - c(y)`. `gaps`, which starts as zeros, gets each row's gap and then each 128 rows' largest.
extern "C" __global__ void round_rows(Frame frame, const u32* rows, u32 count, Product product, u32 groups, uint4* halves,
                                      float* gaps) {
  const u64 position = thread_index(), padded = padded_rows(count);
  if (position >= padded) return;
  const u32 columns = position < count ? product.columns : 0, row = position < count ? rows[position] : 0;
  double square = 0, error_square = 0, rounded;
  for (u32 group = 0; group < groups - 1; group++) {
    u32 words[4] = {};
#pragma unroll
    for (u32 i = 0; i < 8; i++) {
      if (group * 8 + i >= columns) continue;
      const Column column = frame.columns[group * 8 + i];
      const double exact = __dmul_rn(__dsub_rn(frame.table.value(row, column.source), column.median), product.scale);
      words[i / 2] |= to_half(exact, rounded) << i % 2 * 16;
      square += rounded * rounded;
      error_square += (exact - rounded) * (exact - rounded);
    }
    halves[group * padded + position] = make_uint4(words[0], words[1], words[2], words[3]);
  }
  if (!(square <= product.longest)) {
    for (u32 group = 0; group < groups - 1; group++) halves[group * padded + position] = make_uint4(0, 0, 0, 0);
  }

  double c = product.longest, gap = 0;
  if (position < count) product.terms(square, error_square, c, gap);
  gaps[position] = __double2float_ru(gap);
  atomicMax((u32*)gaps + padded + position / 128, __float_as_uint(gaps[position]));
  const double weights[3] = {4096, 2, 1.0 / 1024};
  u32 piece[3], weight[3];
  double rest = -c;
#pragma unroll
  for (u32 i = 0; i < 3; i++) {
    weight[i] = to_half(weights[i], rounded);
    piece[i] = to_half(rest / weights[i], rounded);
    rest -= rounded * weights[i];
  }
  const uint2 pieces = make_uint2(piece[0] | piece[1] << 16, piece[2]), scales = make_uint2(weight[0] | weight[1] << 16, weight[2]);
  halves[(groups - 1) * padded + position] = make_uint4(pieces.x, pieces.y, scales.x, scales.y);
  halves[groups * padded + position] = make_uint4(scales.x, scales.y, pieces.x, pieces.y);
}
