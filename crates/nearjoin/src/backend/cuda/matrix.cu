// The matrix kernel: tensor cores compute `x.y - c(x) - c(y) + h`, and its sign rules a pair out. No product ever reaches memory.
// In FP16 all terms ride in the last group of columns (see encode.cu), so the test is an AND of sign bits. With BYTES only the
// right rows' do, and the largest sum is compared with an offset for the left row and one for the right tile.
//
// One warp walks the index and streams right tiles through a ring of stages in shared memory. Sixteen warps
// multiply, in groups of four that each take 64 left rows at a time. If the DEPTH bytes of a row are one CHUNK, the block's
// left rows stay in shared memory; otherwise each stage has a chunk of both sides. Compiled for DEPTH, CHUNK,
// BLOCK_ROWS, STAGES, WGMMA, BYTES and the index.
//
// `nominate` runs the same product with `h` at 0, and each thread keeps only the pair that seems nearest in a unit.
#include "index.cuh"
#include "ptx.cuh"
#include "work.cuh"

constexpr u32 RIGHT_ROWS = 128, MULTIPLYING_WARPS = 16;
// Without bulk copies, every lane of the feeding warp copies a part of a stage, and so takes part in its barrier.
constexpr u32 FEEDING_LANES = WGMMA ? 1 : 32;
constexpr u32 CHUNKS = DEPTH / CHUNK, GROUPS = CHUNK / 16, PASSES = BLOCK_ROWS / 256;
constexpr bool RESIDENT = CHUNKS == 1;
constexpr u32 STAGE_SIZE = GROUPS * (RIGHT_ROWS + (RESIDENT ? 0 : BLOCK_ROWS));

// What a stage holds: the left positions `first..end` against the right tile at `start`. An `end` of 0 stops. When
// nominating, `gap` only says whether the unit goes on.
struct __align__(16) Note {
  u32 first, end, start;
  float gap;
  int offset;
};

struct Shared {
  uint4 stages[STAGES][STAGE_SIZE];
  uint4 left[RESIDENT ? GROUPS * BLOCK_ROWS : 1];
  Note notes[STAGES];
  u64 full[STAGES], empty[STAGES];
};

// A place in the ring.
struct Turn {
  u32 stage = 0, parity = 0;

  __device__ void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

// A group of columns, from some position on. The last group has one form for each side.
__device__ __forceinline__ const uint4* columns_of(const Layout& layout, u32 group, bool is_left, u32 position) {
  return (const uint4*)layout.tiles + (group + (is_left && group == DEPTH / 16 - 1)) * padded_rows(layout.count) + position;
}

template <bool NOMINATING>
__device__ __forceinline__ void feed(Shared& shared, const Index& index, const Layout& left, const Layout& right,
                                     const Work& work, Totals* totals) {
  Turn turn, previous = {STAGES - 1, 1};
  u64 evaluated = 0;
  auto hand_over = [&](Note note) {
    if (lane_index() == 0) shared.notes[turn.stage] = note;
    if (lane_index() < FEEDING_LANES) barrier_arrive(&shared.full[turn.stage]);
    previous = turn;
    turn.advance();
  };
  for (Unit unit; take_unit(work, right.count, unit);) {
    u32 next_tile = 0;
    bool fresh = true;
    for_each_range(index, left, unit.first, unit.end, right, unit.from, unit.to, [&](u32 start, u32 end) {
      u32 tile = own_tile(max(next_tile, start / RIGHT_ROWS), unit);
      for (; tile * RIGHT_ROWS < end; tile += unit.parts) {
        const uint2 terms = __ldg(right.terms + padded_rows(right.count) + tile);
        const float gap = NOMINATING ? (tile + unit.parts) * RIGHT_ROWS < end : __uint_as_float(terms.x);
        evaluated += (u64)(unit.end - unit.first) * RIGHT_ROWS;
        for (u32 chunk = 0; chunk < CHUNKS; chunk++) {
          uint4* stage = shared.stages[turn.stage];
          u64* full = &shared.full[turn.stage];
          barrier_wait(&shared.empty[turn.stage], turn.parity ^ 1);
          // The last block's rows are in use until its last stage is.
          if (RESIDENT && fresh) barrier_wait(&shared.empty[previous.stage], previous.parity);
          if (!RESIDENT || fresh) {
            start_copy(RESIDENT ? shared.left : stage + GROUPS * RIGHT_ROWS, GROUPS, BLOCK_ROWS, full,
                       [&](u32 group) { return columns_of(left, chunk * GROUPS + group, true, unit.first); });
          }
          start_copy(stage, GROUPS, RIGHT_ROWS, full,
                     [&](u32 group) { return columns_of(right, chunk * GROUPS + group, false, tile * RIGHT_ROWS); });
          hand_over({unit.first, unit.end, tile * RIGHT_ROWS, gap, (int)terms.y});
          fresh = false;
        }
      }
      next_tile = tile;
    });
  }
  barrier_wait(&shared.empty[turn.stage], turn.parity ^ 1);
  hand_over({});
  if (lane_index() == 0) atomicAdd(&totals->evaluated, evaluated);
}

// The mask of a thread's right positions, counted from `base`, that lie below `limit`.
__device__ __forceinline__ u32 below(u32 base, u32 limit) {
  const u32 span = min(max(limit, base) - base, RIGHT_ROWS);
  return ~(u32)(~0ull << (span / 8 * 2 + min(span % 8, 2u)));
}

// The sums of one of a thread's two rows.
template <u32 HALF>
struct Line {
  const Sum (&sums)[64];

  __device__ __forceinline__ Sum operator[](u32 i) const { return sums[i / 2 * 4 + 2 * HALF + i % 2]; }

  __device__ __forceinline__ Sum largest() const {
    Sum a = (*this)[0], b = (*this)[1];
#pragma unroll
    for (u32 i = 2; i < 30; i += 4) a = larger(a, (*this)[i], (*this)[i + 1]), b = larger(b, (*this)[i + 2], (*this)[i + 3]);
    return larger(a, b, max((*this)[30], (*this)[31]));
  }

  __device__ __forceinline__ bool reaches(Sum offset) const {
    if (BYTES) return largest() >= offset;
    u32 signs = ~0u;
#pragma unroll
    for (u32 i = 0; i < 32; i++) signs &= bits((*this)[i]);
    return (int)signs >= 0;
  }

  // The mask of the sums below `limit`.
  __device__ __forceinline__ u32 below(Sum limit) const {
    u32 mask = 0;
#pragma unroll
    for (int i = 31; i >= 0; i--) mask = __funnelshift_l(bits((*this)[i] - limit), mask, 1);
    return mask;
  }

  static __device__ __forceinline__ u32 bits(float sum) { return __float_as_uint(sum); }
  static __device__ __forceinline__ u32 bits(int sum) { return sum; }
  static __device__ __forceinline__ Sum larger(Sum a, Sum b, Sum c) { return max(max(a, b), c); }
};

// Sends the verdicts on a line, unless the whole warp has nothing. `terms` are its row's.
template <u32 HALF>
__device__ __forceinline__ void judge(Line<HALF> line, u32 position, uint2 terms, const Note& note, const Layout& left,
                                      u32 right_count, bool mirrored, Outbox& outbox) {
  const Sum offset = BYTES ? (int)terms.y + note.offset : 0;
  if (!__any_sync(WARP, line.reaches(offset))) return;

  const u32 base = note.start + lane_index() % 4 * 2;
  u32 maybe = position < note.end ? ~line.below(offset) : 0;
  if (note.start + RIGHT_ROWS > right_count) maybe &= below(base, right_count);
  if (mirrored && note.start < note.end) maybe &= ~below(base, position + 1);
  if (left.spans && maybe) maybe &= below(base, left.spans[position].y) & ~below(base, left.spans[position].x);
  if (!BYTES) terms.x = __ldg(&left.terms[position].x);
#if ROUNDS
  // In place of its gap, the row has the square of its radius. No pair in this record is nearer than the root of this.
  const float excess = BYTES ? __int2float_ru(line.largest() - offset) : (float)line.largest();
  outbox.send(position, base, 0, maybe, __fmaf_rd(-2, excess, __uint_as_float(terms.x)));
#else
  const float gap = __fadd_ru(__uint_as_float(terms.x), note.gap);
  // No sum of bytes lies so far above its offset.
  const bool can_be_sure = !BYTES || gap < 1 << 28;
  u32 sure = 0;
  if (!BYTES || __any_sync(WARP, can_be_sure)) sure = maybe & ~line.below(BYTES ? offset + (Sum)ceilf(fminf(gap, 1 << 28)) : (Sum)gap);
  if (!can_be_sure) sure = 0;
  outbox.send(position, base, sure, maybe & ~sure);
#endif
}

// The pair that seems nearest for one of a thread's rows.
struct Nominee {
  static constexpr Sum NONE = BYTES ? -2147483647 : -3e38;
  Sum value = NONE;
  u32 place = 0;  // the start of its tile, plus its bit in a mask

  template <u32 HALF>
  __device__ __forceinline__ void consider(Line<HALF> line, u32 position, const Note& note, u32 right_count, Outbox& outbox) {
    const Sum largest = line.largest(), own = BYTES ? largest - note.offset : largest;
    if (own > value) {
      value = own;
      u32 bit = 0;
#pragma unroll
      for (u32 i = 1; i < 32; i++) bit = line[i] == largest ? i : bit;
      place = note.start + bit;
    }
    if (note.gap != 0) return;
    const u32 base = place / RIGHT_ROWS * RIGHT_ROWS + lane_index() % 4 * 2;
    const u32 mask = value > NONE && position < note.end ? 1u << place % 32 & below(base, right_count) : 0;
    outbox.send(position, base, 0, mask, -(float)value);
    value = NONE;
  }
};

template <bool NOMINATING>
__device__ __forceinline__ void consume(Shared& shared, const Layout& left, u32 right_count, const Work& work,
                                        const Records& records) {
  Outbox outbox(records, work.output);
  const u32 team = threadIdx.x / 128;
  Sum sums[64] = {};
  // Those of this pass, and of the other.
  Nominee nominees[2], waiting[2];
  for (Turn turn;;) {
    barrier_wait(&shared.full[turn.stage], turn.parity);
    const Note note = shared.notes[turn.stage];
    if (note.end == 0) break;
#pragma unroll 1
    for (u32 pass = 0; pass < PASSES; pass++) {
      const u32 offset = (pass * 4 + team) * 64;
      // The same for the whole warp, which the compiler must know to keep the products asynchronous.
      const bool needed = __any_sync(WARP, note.first + offset < note.end);
      const u32 position = note.first + offset + threadIdx.x / 32 % 4 * 16 + lane_index() / 4;
      uint2 terms[2] = {};
      if (BYTES && !NOMINATING) terms[0] = __ldg(left.terms + position), terms[1] = __ldg(left.terms + position + 8);
#pragma unroll 1
      for (u32 chunk = 0; chunk < CHUNKS; chunk++) {
        if (chunk > 0) barrier_wait(&shared.full[turn.stage], turn.parity);
        const uint4* stage = shared.stages[turn.stage];
        const uint4* own = (RESIDENT ? shared.left : stage + GROUPS * RIGHT_ROWS) + offset;
        if (needed) multiply<CHUNK / 32, BLOCK_ROWS>(sums, own, stage, chunk > 0);
        if (pass == PASSES - 1) {
          __syncwarp();
          if (lane_index() == 0) barrier_arrive(&shared.empty[turn.stage]);
          turn.advance();
        }
      }
      if (needed && NOMINATING) {
        nominees[0].consider(Line<0>{sums}, position, note, right_count, outbox);
        nominees[1].consider(Line<1>{sums}, position + 8, note, right_count, outbox);
      } else if (needed) {
        judge(Line<0>{sums}, position, terms[0], note, left, right_count, work.mirrored, outbox);
        judge(Line<1>{sums}, position + 8, terms[1], note, left, right_count, work.mirrored, outbox);
      }
#pragma unroll
      for (u32 half = 0; PASSES > 1 && half < 2; half++) {
        const Nominee next = waiting[half];
        waiting[half] = nominees[half];
        nominees[half] = next;
      }
    }
  }
  outbox.close();
}

template <bool NOMINATING>
__device__ __forceinline__ void run(const Index& index, const Layout& left, const Layout& right, const Work& work,
                                    const Records& records) {
  extern __shared__ __align__(128) uint4 memory[];
  Shared& shared = *(Shared*)memory;
  if (threadIdx.x < STAGES) {
    barrier_start(&shared.full[threadIdx.x], FEEDING_LANES);
    barrier_start(&shared.empty[threadIdx.x], MULTIPLYING_WARPS);
    publish_shared();
  }
  __syncthreads();
  const bool feeds = __shfl_sync(WARP, threadIdx.x / 32, 0) == MULTIPLYING_WARPS;
  if (feeds) feed<NOMINATING>(shared, index, left, right, work, records.totals);
  else consume<NOMINATING>(shared, left, right.count, work, records);
}

extern "C" __global__ void __launch_bounds__(32 * MULTIPLYING_WARPS + 32, 1)
    filter(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  run<false>(index, left, right, work, records);
}

#if ROUNDS
extern "C" __global__ void __launch_bounds__(32 * MULTIPLYING_WARPS + 32, 1)
    nominate(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  run<true>(index, left, right, work, records);
}
#endif
