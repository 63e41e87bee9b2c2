// Makes the working copy that a filter kernel reads.
#include "frame.cuh"
#include "ptx.cuh"

// For the direct kernel. Positions past the end of the last tile hold a far-away point.
extern "C" __global__ void fill_tiles(Frame frame, const u32* rows, u32 count, real* tiles) {
  const u64 position = thread_index();
  if (position / TILE * TILE >= count) return;
  real* values = tiles + position / TILE * frame.table.columns * TILE + position % TILE;
  for (u32 c = 0; c < frame.table.columns; c++) {
    values[c * TILE] = position < count ? frame.working(rows[position], c) : (real)-frame.clamp;
  }
}

// A row's `c` and gap, or a radius's `h` and gap.
struct Terms {
  double term, gap;
};

// space/product.rs explains it.
struct Product {
  double scale, stretch, weight, summing, slack, longest, wild;
  u64 columns;

  __device__ Terms terms(double square, double error_square, bool is_wild) const {
    const double r = sqrt(error_square) * (1 + 1e-9) + sqrt(square) * 1e-9, rounding = weight * r * r;
    const double errors = rounding + summing * (square + rounding) + slack;
    return {square / 2 - errors, is_wild ? infinity() : 2 * errors};
  }

  __device__ double h(double outer) const { return fmin(stretch * (1 + summing) * outer * outer / 2, 2.05 * longest); }
};

// Eight columns that hold a value as three pieces. The left side has the pieces' weights where the right has its
// pieces, so the product of two such groups is the sum of their values.
__device__ __forceinline__ uint4 term_columns(double value, bool is_left) {
  const double weights[3] = {4096, 2, 1.0 / 1024};
  u32 piece[3], weight[3];
  double rounded;
#pragma unroll
  for (u32 i = 0; i < 3; i++) {
    weight[i] = to_half(weights[i], rounded);
    piece[i] = to_half(value / weights[i], rounded);
    value -= rounded * weights[i];
  }
  const uint2 pieces = make_uint2(piece[0] | piece[1] << 16, piece[2]), scales = make_uint2(weight[0] | weight[1] << 16, weight[2]);
  return is_left ? make_uint4(scales.x, scales.y, pieces.x, pieces.y) : make_uint4(pieces.x, pieces.y, scales.x, scales.y);
}

// For the matrix kernel: `groups` arrays of 8 FP16 columns, the last of which holds `-c` for use on the right.
// `gaps` starts as zeros. After a place for each row, it gets the largest gap of each 128 rows. Eight
// threads share a row.
extern "C" __global__ void round_rows(Frame frame, const u32* rows, u32 count, Product product, u32 groups, uint4* halves,
                                      float* gaps, Terms* terms) {
  const u64 position = thread_index() / 8, padded = padded_rows(count);
  if (position >= padded) return;
  const u32 columns = position < count ? product.columns : 0, row = position < count ? rows[position] : 0;
  double scale = product.scale, square, error_square;
  // A wild row shows in the first round, and is shortened in a second.
  for (bool is_first = true;; is_first = false) {
    double own_square = 0, rounded;
    square = error_square = 0;
    for (u32 group = threadIdx.x % 8; group < groups - 1; group += 8) {
      u32 words[4] = {};
#pragma unroll
      for (u32 i = 0; i < 8; i++) {
        if (group * 8 + i >= columns) continue;
        const Column column = frame.columns[group * 8 + i];
        const double centred = __dsub_rn(frame.table.value(row, column.source), column.median), exact = __dmul_rn(centred, scale);
        words[i / 2] |= to_half(exact, rounded) << i % 2 * 16;
        own_square += centred * centred;
        square += rounded * rounded;
        error_square += (exact - rounded) * (exact - rounded);
      }
      halves[group * padded + position] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    for (u32 step = 4; step > 0; step /= 2) {
      own_square += __shfl_xor_sync(WARP, own_square, step);
      square += __shfl_xor_sync(WARP, square, step);
      error_square += __shfl_xor_sync(WARP, error_square, step);
    }
    scale = fmin(product.scale, product.wild / sqrt(own_square));
    if (!is_first || !__any_sync(WARP, scale < product.scale)) break;
  }
  if (threadIdx.x % 8) return;

  const Terms own = position < count ? product.terms(square, error_square, scale < product.scale) : Terms{product.longest, 0};
  terms[position] = own;
  atomicMax((u32*)gaps + padded + position / 128, __float_as_uint(__double2float_ru(own.gap)));
  halves[(groups - 1) * padded + position] = term_columns(-own.term, false);
}

// Readies rows for use on the left: one more array, with `h - c`, and each row's gap. They all have one `aim`, unless
// they have `radii`.
extern "C" __global__ void aim_rows(const Terms* terms, u32 count, Product product, Terms aim, const float* radii,
                                    uint4* columns, float* gaps) {
  const u64 position = thread_index();
  if (position >= padded_rows(count)) return;
  if (radii) aim = {position < count ? product.h(radii[position]) : 0, infinity()};
  columns[position] = term_columns(aim.term - terms[position].term, true);
  gaps[position] = __double2float_ru(aim.gap + terms[position].gap);
}
