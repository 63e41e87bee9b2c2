// The matrix kernel: tensor cores compute `x.y - c(x) - c(y) + h`, and its sign rules a pair out. No product ever reaches memory.
// In FP16 all terms ride in the last group of columns (see encode.cu), so the test is an AND of sign bits. With BYTES only the
// right rows' do, and the largest sum is compared with an offset for the left row and one for the right tile.
//
// Under a SCORED metric `h` stays out of the product, and each row works it out for each tile. The product of BITS is the number that
// are equal.
//
// One warp walks the index and streams right tiles through a ring of stages in shared memory. Sixteen warps
// multiply, in groups of four that each take 64 left rows at a time. If the DEPTH bytes of a row are one CHUNK, the block's
// left rows stay in shared memory; otherwise each stage has a chunk of both sides. Compiled for DEPTH, CHUNK,
// BLOCK_ROWS, STAGES, WGMMA, BYTES and the index.
//
// `nominate` runs the same product with `h` at 0, and each thread keeps only the pair that seems nearest in a unit.
#define SPREAD 1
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
  float2 weights;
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
        const uint2 terms = BITS ? uint2{} : __ldg(right.terms + padded_rows(right.count) + tile);
        const float2 weights = SIZED ? __ldg(index.scores.weights + tile) : make_float2(1, 1);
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
          hand_over({unit.first, unit.end, tile * RIGHT_ROWS, gap, (int)terms.y, weights});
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
    if (BYTES || SCORED) return largest() >= offset;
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

// What a thread knows of one of its two rows.
struct Own {
  u32 position;
  uint2 terms;
  float2 aim;

  template <bool NOMINATING>
  static __device__ __forceinline__ Own at(u32 position, const Layout& left, const Scores& scores) {
    const bool has_terms = BYTES && !BITS && (SCORED || !NOMINATING);
    return {position, has_terms ? __ldg(left.terms + position) : uint2{}, SCORED ? __ldg(scores.aims + position) : float2{}};
  }

  // The sum that stands for a distance of 0, if the metric is SCORED, and otherwise for the radius.
  __device__ __forceinline__ Sum offset(const Note& note, const Scores& scores) const {
    return BITS ? scores.width : BYTES ? (int)terms.y + note.offset : 0;
  }

  // The least sum of a pair that may be in reach.
  __device__ __forceinline__ Sum limit(const Note& note, const Scores& scores) const {
    if (!SCORED) return offset(note, scores);
    const float reach = SIZED ? __fmaf_ru(aim.x, aim.y + (aim.x < 0 ? note.weights.x : note.weights.y), scores.base) : aim.x;
    // NaN reaches all.
    const float h = fmaxf(fminf(BITS ? reach : __fmul_ru(reach, scores.gain), scores.cap), -1);
    return offset(note, scores) - (Sum)(BITS ? floorf(h) : BYTES ? ceilf(h) : h);
  }

  // Under a SCORED metric: no smaller radius holds a pair whose sum is at most this.
  __device__ __forceinline__ float least_radius(Sum sum, const Note& note, const Scores& scores) const {
    const float lost = BYTES ? __int2float_rd(offset(note, scores) - sum) : -sum;
    if (!SIZED) return lost;
    const float beyond = __fsub_rd(BITS ? lost : fmaxf(__fdiv_rd(lost, scores.gain), 0), scores.base);
    return fmaxf(__fdiv_rd(beyond, aim.y + (beyond < 0 ? note.weights.x : note.weights.y)), -1e38f);
  }
};

// Sends the verdicts on a line, unless the whole warp has nothing.
template <u32 HALF>
__device__ __forceinline__ void judge(Line<HALF> line, Own own, const Note& note, const Index& index, const Layout& left,
                                      const Layout& right, bool mirrored, Outbox& outbox) {
  const Sum offset = own.limit(note, index.scores);
  if (!__any_sync(WARP, line.reaches(offset))) return;

  const u32 position = own.position, base = note.start + lane_index() % 4 * 2;
  u32 maybe = position < note.end ? ~line.below(offset) : 0;
  if (note.start + RIGHT_ROWS > right.count) maybe &= below(base, right.count);
  if (mirrored && note.start < note.end) maybe &= ~below(base, position + 1);
  if (left.spans && maybe) maybe &= below(base, left.spans[position].y) & ~below(base, left.spans[position].x);
  if (CONDITIONS && maybe) {
    maybe = index.conditions.admitted(left.rows[position], maybe, [&](u32 bit) { return right.rows[base + step_of(bit)]; });
  }
  [[maybe_unused]] const bool is_measured = CONDITIONS && index.conditions.are_measured;
  if (!BYTES && !SCORED) own.terms.x = __ldg(&left.terms[position].x);
#if ROUNDS && SCORED
  outbox.send(position, base, 0, maybe, own.least_radius(line.largest(), note, index.scores));
#elif ROUNDS
  // In place of its gap, the row has the square of its radius. No pair in this record is nearer than the root of this.
  const float excess = BYTES ? __int2float_ru(line.largest() - offset) : (float)line.largest();
  outbox.send(position, base, 0, maybe, __fmaf_rd(-2, excess, __uint_as_float(own.terms.x)));
#elif SCORED
  const u32 sure = SIZED || is_measured ? 0 : maybe;
  outbox.send(position, base, sure, maybe & ~sure);
#else
  const float gap = __fadd_ru(__uint_as_float(own.terms.x), note.gap);
  // No sum of bytes lies so far above its offset.
  const bool can_be_sure = (!BYTES || gap < 1 << 28) && !is_measured;
  u32 sure = 0;
  if (!BYTES || __any_sync(WARP, can_be_sure)) sure = maybe & ~line.below(BYTES ? offset + (Sum)ceilf(fminf(gap, 1 << 28)) : (Sum)gap);
  if (!can_be_sure) sure = 0;
  outbox.send(position, base, sure, maybe & ~sure);
#endif
}

#if SIZED
typedef float Rank;
constexpr Rank NO_RANK = -3e38;
#else
typedef Sum Rank;
constexpr Rank NO_RANK = BYTES ? -2147483647 : -3e38;
#endif

// The pair that seems nearest for one of a thread's rows.
struct Nominee {
  Rank value = NO_RANK;
  u32 place = 0;  // the start of its tile, plus its bit in a mask

  template <u32 HALF>
  __device__ __forceinline__ void consider(Line<HALF> line, Own own, const Note& note, const Scores& scores, u32 right_count,
                                           Outbox& outbox) {
    const Sum largest = line.largest();
    const Rank rank = SIZED ? (Rank)-own.least_radius(largest, note, scores) : BYTES ? (Rank)(largest - note.offset) : (Rank)largest;
    if (rank > value) {
      value = rank;
      u32 bit = 0;
#pragma unroll
      for (u32 i = 1; i < 32; i++) bit = line[i] == largest ? i : bit;
      place = note.start + bit;
    }
    if (note.gap != 0) return;
    const u32 base = place / RIGHT_ROWS * RIGHT_ROWS + lane_index() % 4 * 2;
    const u32 mask = value > NO_RANK && own.position < note.end ? 1u << place % 32 & below(base, right_count) : 0;
    outbox.send(own.position, base, 0, mask, -(float)value);
    value = NO_RANK;
  }
};

template <bool NOMINATING>
__device__ __forceinline__ void consume(Shared& shared, const Index& index, const Layout& left, const Layout& right,
                                        const Work& work, const Records& records) {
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
      const Own rows[2] = {Own::at<NOMINATING>(position, left, index.scores), Own::at<NOMINATING>(position + 8, left, index.scores)};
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
        nominees[0].consider(Line<0>{sums}, rows[0], note, index.scores, right.count, outbox);
        nominees[1].consider(Line<1>{sums}, rows[1], note, index.scores, right.count, outbox);
      } else if (needed) {
        judge(Line<0>{sums}, rows[0], note, index, left, right, work.mirrored, outbox);
        judge(Line<1>{sums}, rows[1], note, index, left, right, work.mirrored, outbox);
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
  else consume<NOMINATING>(shared, index, left, right, work, records);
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
