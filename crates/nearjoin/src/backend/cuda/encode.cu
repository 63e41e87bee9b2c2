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
  double scale, stretch, weight, summing, slack, reach, left_share, aiming, longest, wild, low, high, centre;
  u32 columns, is_whole;

  __device__ bool has_bytes() const { return high < infinity(); }

  __device__ Terms terms(double unrounded, double square, double error, double moved) const {
    const double r = error * (1 + 1e-9) + sqrt(square) * 1e-9, rounding = weight * r * r;
    const double errors = rounding + summing * (square + rounding) + slack;
    moved *= 1 + 1e-9;
    return {(aiming > 0 ? unrounded * (1 - 4e-9) : square) / 2 - fmin(errors, 2.05 * longest),
            is_whole && moved < infinity() ? 2 * errors + weight * moved * (moved + 2 * r) : infinity()};
  }

  __device__ double h(double outer) const { return fmin(reach * outer * outer / 2, 2.05 * longest); }
};

// What rotate.cu has made of a table's rows, or nulls.
struct Rotated {
  const float *values, *errors;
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

// With bytes, the last `count` columns hold the right row's term, as pieces that the left row multiplies by 1, 127, 127...
struct TermBytes {
  u32 count;

  // They hold any value up to this size.
  __device__ int range() const { return (count - 1) * 127 * 127; }

  __device__ void write(uint4& group, int value, bool is_left) const {
    signed char* bytes = (signed char*)&group + 16 - count;
    bytes[0] = is_left ? 1 : value % 127;
    value /= 127;
    for (u32 i = 1; i < count; i++) {
      const int piece = max(-127, min(value, 127));
      bytes[i] = is_left ? 127 : piece, value -= piece;
    }
  }
};

// For the matrix kernel: `groups` arrays of 16 bytes of columns, and the last once more for use on the left. Eight threads share a row.
extern "C" __global__ void round_rows(Frame frame, Rotated rotated, const u32* rows, u32 count, Product product, u32 groups,
                                      uint4* tiles, Terms* terms) {
  const u64 position = thread_index() / 8, padded = padded_rows(count);
  if (position >= padded) return;
  const u32 columns = position < count ? product.columns : 0, row = position < count ? rows[position] : 0;
  const u32 each = product.has_bytes() ? 16 : 8;
  const double unit = 1 / frame.scale;
  double scale = product.scale, own_square, square, error_square, clamped;
  // A wild row shows in the first round, and is shortened in a second.
  for (bool is_first = true;; is_first = false) {
    own_square = square = error_square = clamped = 0;
    for (u32 group = threadIdx.x % 8; group < groups; group += 8) {
      u32 words[4] = {};
#pragma unroll
      for (u32 i = 0; i < 16; i++) {
        const u32 c = group * each + i;
        if (i >= each || c >= columns) continue;
        const Column column = frame.columns[c];
        const double centred = rotated.values ? rotated.values[(u64)row * columns + c] * unit
                                              : __dsub_rn(frame.table.value(row, column.source), isnan(product.centre) ? column.median : product.centre);
        const double scaled = __dmul_rn(centred, scale), exact = fmin(fmax(scaled, product.low), product.high);
        double rounded = rint(exact);
        if (product.has_bytes()) words[i / 4] |= ((int)rounded & 255) << i % 4 * 8;
        else words[i / 2 % 4] |= to_half(exact, rounded) << i % 2 * 16;
        own_square += centred * centred;
        square += rounded * rounded;
        error_square += (exact - rounded) * (exact - rounded);
        clamped += (scaled - exact) * (scaled - exact);
      }
      tiles[group * padded + position] = make_uint4(words[0], words[1], words[2], words[3]);
      if (group == groups - 1) tiles[groups * padded + position] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    for (u32 step = 4; step > 0; step /= 2) {
      own_square += __shfl_xor_sync(WARP, own_square, step);
      square += __shfl_xor_sync(WARP, square, step);
      error_square += __shfl_xor_sync(WARP, error_square, step);
      clamped += __shfl_xor_sync(WARP, clamped, step);
    }
    scale = fmin(product.scale, product.wild / sqrt(own_square));
    if (!is_first || !__any_sync(WARP, scale < product.scale)) break;
  }
  if (threadIdx.x % 8) return;
  const double error = sqrt(error_square) + (rotated.errors ? rotated.errors[row] * unit * product.scale : 0);
  terms[position] = position < count ? product.terms(own_square * scale * scale, square, error, scale < product.scale ? infinity() : sqrt(clamped))
                                     : Terms{product.longest, 0};
}

// Readies rows for use on the right: `-c` goes into their `last` group. A block serves a tile of 128, and gives it its largest gap
// and, for bytes, an offset. That is the least `c`, so that the columns need to hold only what a row has beyond it.
extern "C" __global__ void __launch_bounds__(128) seal_tiles(const Terms* terms, u32 count, TermBytes bytes, uint4* last, uint2* tiles) {
  __shared__ int least;
  __shared__ u32 largest;
  if (threadIdx.x == 0) least = 0x7fffffff, largest = 0;
  __syncthreads();
  Terms own = terms[thread_index()];
  if (bytes.count) atomicMin(&least, (int)floor(own.term));
  __syncthreads();
  if (bytes.count) {
    // A smaller `c` only lets more pairs pass.
    const int held = min((int)floor(own.term) - least, 2 * bytes.range());
    bytes.write(last[thread_index()], bytes.range() - held, false);
    own.gap += own.term - least - held;
  } else {
    last[thread_index()] = term_columns(-own.term, false);
  }
  if (thread_index() < count) atomicMax(&largest, __float_as_uint(__double2float_ru(own.gap)));
  __syncthreads();
  if (threadIdx.x == 0) tiles[blockIdx.x] = make_uint2(largest, bytes.count ? least + bytes.range() : 0);
}

// Readies rows for use on the left: `h - c` goes into their `last` group or their offset. They all have one `aim`, unless they have
// `radii`. Those are never sure, and get the square that a sum of 0 stands for in place of a gap.
extern "C" __global__ void aim_rows(const Terms* terms, u32 count, Product product, Terms aim, const float* radii,
                                    TermBytes bytes, uint4* last, uint2* aimed) {
  const u64 position = thread_index();
  if (position >= padded_rows(count)) return;
  const double h = !radii ? aim.term : position < count ? product.h(radii[position]) : 0;
  const float gap = radii ? __double2float_rd(2 * h / product.reach * (1 - 1e-9))
                          : __double2float_ru(aim.gap + terms[position].gap + (bytes.count ? 1 : 0));
  const double term = h - terms[position].term;
  if (bytes.count) bytes.write(last[position], 0, true);
  else last[position] = term_columns(term + product.aiming * fabs(term), true);
  aimed[position] = make_uint2(__float_as_uint(gap), bytes.count ? (int)floor(terms[position].term - h) : 0);
}

// For the matrix kernel, in the same arrays as `round_rows`: each word of bits, and then its complement. So the bits that are set in
// both of two rows are those in which they agree.
extern "C" __global__ void double_words(Table table, const u32* rows, u32 count, u32 groups, uint4* tiles) {
  const u64 position = thread_index(), padded = padded_rows(count);
  if (position >= padded) return;
  const u32 columns = position < count ? table.columns : 0, *words = table.words(position < count ? rows[position] : 0);
  auto both = [&](u32 c) { return c < columns ? make_uint2(words[c], ~words[c]) : uint2{}; };
  for (u32 group = 0; group <= groups; group++) {
    const uint2 a = both(2 * min(group, groups - 1)), b = both(2 * min(group, groups - 1) + 1);
    tiles[group * padded + position] = make_uint4(a.x, a.y, b.x, b.y);
  }
}
