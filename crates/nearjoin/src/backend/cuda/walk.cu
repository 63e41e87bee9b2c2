// The tree search for the nearest rows, as in cpu/nearest/walk.rs. A warp leads a tile of left rows through the tree, nearest
// boxes first. Each lane keeps its row's best neighbours in a heap, and the worst of them gives its radius.
//
// A first walk ranks by the kernel's own sums, and only its best are measured. Their worst distance is a sound radius. If no row
// that was passed over can lie within that, they are the answer. Otherwise, as with ties, a second walk to that radius ranks by
// reference distance. In DOUBLE there is only the second, since it serves rows that a short sum cannot tell apart, and so there is
// under CONDITIONS. Compiled for SHARED_HEAPS and the macros of its headers.
#include "nearest.cuh"
#include "quota.cuh"
#include "walk.cuh"

constexpr bool RANKS_BY_SUMS = !DOUBLE && !CONDITIONS;
// The row of a placeholder, which ranks after every row at its distance.
constexpr u32 NONE = ~0u;

// A row of the first walk: the bits of its sum, and then its number.
struct Candidate {
  u64 bits;

  __device__ u32 key() const { return bits >> 32; }
  __device__ u32 row() const { return bits; }
  __device__ bool before(const Candidate& other) const { return bits < other.bits; }
};

// They lie where a `List` has its distances.
struct Candidates {
  double* slots;
  u32 step;

  __device__ Candidate get(u32 place) const { return {(u64)__double_as_longlong(slots[(u64)place * step])}; }
  __device__ void set(u32 place, Candidate candidate) const { slots[(u64)place * step] = __longlong_as_double(candidate.bits); }
};

// Puts an entry in place of that at `top` in a heap of `size`, and returns what is there once it has sunk.
template <class Heap, class Entry>
__device__ __forceinline__ Entry replace(const Heap& heap, u32 size, u32 top, Entry entry) {
  Entry worst = entry;
  u32 place = top;
  for (u32 child = 2 * top + 1; child < size; child = 2 * place + 1) {
    Entry larger = heap.get(child);
    const Entry second = heap.get(min(child + 1, size - 1));
    if (larger.before(second)) larger = second, child++;
    if (!entry.before(larger)) break;
    if (place == top) worst = larger;
    heap.set(place, larger);
    place = child;
  }
  heap.set(place, entry);
  return worst;
}

// The largest reference distance to `count` right rows of a span, around the leaf that is reached by always taking the nearest
// box. Called by the whole warp.
__device__ __forceinline__ double seed(const Levels& levels, const Layout& right, const Reference& reference,
                                       const OwnRow& own, u32 row, uint2 span, u32 count) {
  const bool has_enough = span.y - span.x >= count;
  u32 node = 0;
  for (u32 level = levels.top + 1; level-- > 0;) {
    const real* boxes = levels.box(right, level, node * 32, BOX_COLUMNS);
    if (!has_enough) continue;
    const u32 shift = 5 * (level + 1), first = node * 32, last = min(first + 31, (span.y - 1) >> shift);
    real nearest = infinity();
    for (u32 child = max(first, span.x >> shift); child <= last; child++) {
      const real gaps = gaps_from_row(right, boxes + child - first, own);
      if (gaps < nearest) nearest = gaps, node = child;
    }
  }
  if (!has_enough) return infinity();
  const u32 start = min(max(node * TILE + TILE / 2, span.x + count / 2) - count / 2, span.y - count);
  double furthest = 0;
#pragma unroll 1
  for (u32 i = 0; i < count; i++) furthest = fmax(furthest, reference.distance(row, right.rows[start + i]));
  return furthest;
}

// A block is one warp. Its heaps take `heap_size` doubles: in shared memory if SHARED_HEAPS, and otherwise in `heaps`.
extern "C" __global__ void __launch_bounds__(32)
    walk(Nearest nearest, Layout left, Layout right, Reference reference, Bound bound, double* heaps, u64 heap_size, u32* next,
         Quota quota, Totals* totals) {
  extern __shared__ double shared[];
  const u32 lane = lane_index(), width = min(left.count, (u64)TILE), size = nearest.sought;
  double* room = SHARED_HEAPS ? shared : heaps + blockIdx.x * heap_size;
  const List heap = {room + lane, (u32*)(room + (u64)width * size) + lane, width};
  const Candidates candidates = {heap.distances, width};
  const Levels levels(right.count);
  const u32 blocks = (left.count + TILE - 1) / TILE;
  Meter meter;
  u64 evaluated = 0, offered = 0, measured = 0;
  for (;;) {
    const u32 block = __shfl_sync(WARP, lane == 0 ? atomicAdd(next, 1u) : 0, 0);
    if (block >= blocks) break;
    const bool active = block * TILE + lane < left.count;
    const u32 position = block * TILE + (active ? lane : 0), row = left.rows[position];
    const u32 unwanted = nearest.drops_own ? row : NONE;
    const OwnRow own(left, position);
    const real* own_box = left.boxes + box_place(block, min(lane, (u32)BOX_COLUMNS - 1), BOX_COLUMNS);
    const uint2 span = left.spans ? left.spans[position] : make_uint2(0, right.count);
    Neighbour worst = {nearest.eps, NONE};
    if (left.rows != right.rows && !CONDITIONS) {
      worst.distance = fmin(worst.distance, seed(levels, right, reference, own, row, span, size + nearest.drops_own));
    }
    auto sound_limit = [&] { return bound.largest_sum(nearest.radius_for(reference, row, worst.distance), own.total); };
    real limit = active ? sound_limit() : -1;
    // How far the first walk looks past its worst sum. Too little would only cause a second.
    const real stretch = 1 + 2 * bound.summing + 1e-6;
    const real margin = 2.5 * (bound.walls + bound.rounding * Bound::length_of(own.total) + nearest.floor);
    Candidate last = {~0ull};
    u32 least_dropped = ~0u;
    for (u32 i = 0; active && i < size; i++) RANKS_BY_SUMS ? candidates.set(i, last) : heap.set(i, worst);

#pragma unroll 1
    for (bool is_first = RANKS_BY_SUMS;; is_first = false) {
      for_each_tile(levels, right, own_box, own, span, limit, [](u32, u32) { return false; }, [&](u32 tile) {
        if (meter.stops(quota, evaluated, 0, offered, next, blocks, totals)) return false;
        real sums[TILE] = {};
        evaluated += limit >= 0 ? TILE : 0;
        if (!own.reaches(right, tile, limit, sums)) return true;
        u32 mask = at_most(sums, limit) & inside(tile * TILE, span.x, span.y);
        mask = reference.conditions.admitted(row, mask, [&](u32 place) { return right.rows[tile * TILE + place]; });
        offered += __popc(mask);
        if (is_first) {
          while (mask) {
            const u32 place = take_bit(mask), other = right.rows[tile * TILE + place];
            const Candidate entry = {(u64)leading_bits(own.sum(right, tile, place)) << 32 | other};
            if (other == unwanted) continue;
            least_dropped = min(least_dropped, max(entry.key(), last.key()));
            if (entry.before(last)) last = replace(candidates, size, 0, entry);
          }
          if (last.row() != NONE) {
            const real sum = __uint_as_float(last.key()), reach = (NORM == NORM_SQUARES ? sqrt(sum) : sum) * stretch + margin;
            limit = fmin(limit, NORM == NORM_SQUARES ? reach * reach : reach);
          }
        } else if (mask) {
          measured += __popc(mask);
          while (mask) {
            const u32 other = right.rows[tile * TILE + take_bit(mask)];
            const Neighbour entry = {reference.weighed(row, other), other};
            if (entry.before(worst) && other != unwanted) worst = replace(heap, size, 0, entry);
          }
          limit = sound_limit();
        }
        return true;
      });
      if (!is_first) break;

      // From the last place on, so that the measured rows are a heap again.
      const Neighbour placeholder = worst;
#pragma unroll 1
      for (u32 place = active ? size : 0; place-- > 0;) {
        const u32 other = candidates.get(place).row();
        const Neighbour entry = other == NONE ? placeholder : Neighbour{reference.distance(row, other), other};
        worst = replace(heap, size, place, entry.before(placeholder) ? entry : placeholder);
      }
      measured += active ? size : 0;
      const real needed = sound_limit();
      const bool is_in_doubt = active && !(needed <= limit && leading_bits(needed) < least_dropped);
      if (!__any_sync(WARP, is_in_doubt)) break;
      limit = is_in_doubt ? needed : -1;
      if (is_in_doubt) worst.row = NONE;
      for (u32 i = 0; is_in_doubt && i < size; i++) heap.set(i, worst);
    }

    const List list = nearest.list(row);
    for (u32 rest = active ? size : 0; rest-- > 0;) {
      list.set(rest, worst.row == NONE ? nearest.missing() : worst);
      worst = replace(heap, rest, 0, heap.get(rest));
    }
  }
  add_from_warp(&totals->evaluated, evaluated);
  add_from_warp(&totals->rechecked, measured);
}
