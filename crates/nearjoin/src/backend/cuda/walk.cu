// The tree search for the nearest rows, as in cpu/nearest/walk.rs. A warp leads a tile of left rows through the tree,
// nearest boxes first. Each lane keeps its row's best neighbours in a heap, by reference distance, and the worst of
// them is its radius. Compiled for BOX_COLUMNS and the macros of its headers.
#include "nearest.cuh"
#include "reference.cuh"
#include "sums.cuh"
#include "tree.cuh"

// Enough for 2^31 rows.
constexpr u32 MOST_LEVELS = 6;
// The row of a placeholder, which ranks after every row at its distance; and the key of a child that is done with.
constexpr u32 NONE = ~0u;

// Replaces the worst of a heap of `size` entries, and returns the new worst.
__device__ __forceinline__ Neighbour replace_worst(const List& heap, u32 size, Neighbour entry) {
  Neighbour worst = entry;
  u32 place = 0;
  for (u32 child = 1; child < size; child = 2 * place + 1) {
    Neighbour larger = heap.get(child);
    const Neighbour second = heap.get(min(child + 1, size - 1));
    if (larger.before(second)) larger = second, child++;
    if (!entry.before(larger)) break;
    if (place == 0) worst = larger;
    heap.set(place, larger);
    place = child;
  }
  heap.set(place, entry);
  return worst;
}

// How many of a node's 32 children exist.
__device__ __forceinline__ u32 children_of(const Layout& right, u32 level, u32 parent) {
  return min((u32)((right.count - 1) >> 5 * (level + 1)) + 1 - parent * 32, 32u);
}

__device__ __forceinline__ float gaps_from_row(const Layout& right, const float* box, const OwnRow& own) {
  float total = 0;
#pragma unroll
  for (u32 c = 0; c < BOX_COLUMNS; c++) total = add_difference(total, gap_to(right, box, c, own.value(c), own.value(c)));
  return total;
}

// The largest reference distance to `count` right rows around the leaf that is reached by always taking the nearest
// box. Called by the whole warp.
__device__ __forceinline__ double seed(const Levels& levels, const Layout& right, const Reference& reference,
                                       const OwnRow& own, u32 row, u32 count) {
  u32 node = 0;
  for (u32 level = levels.top + 1; level-- > 0;) {
    const float* boxes = levels.box(right, level, node * 32, BOX_COLUMNS);
    u32 nearest = NONE;
    for (u32 child = 0; child < children_of(right, level, node); child++) {
      nearest = min(nearest, (__float_as_uint(gaps_from_row(right, boxes + child, own)) & ~31u) | child);
    }
    node = node * 32 + nearest % 32;
  }
  const u32 start = min(max(node * TILE + TILE / 2, count / 2) - count / 2, (u32)right.count - count);
  double furthest = 0;
#pragma unroll 1
  for (u32 i = 0; i < count; i++) furthest = fmax(furthest, reference.distance(row, right.rows[start + i]));
  return furthest;
}

// A block is one warp. Its heaps take `heap_size` doubles, in `heaps` or, if that is null, in shared memory.
extern "C" __global__ void __launch_bounds__(32)
    walk(Nearest nearest, Layout left, Layout right, Reference reference, Bound bound, double* heaps, u64 heap_size, u32* next,
         Totals* totals) {
  extern __shared__ double shared[];
  const u32 lane = lane_index(), width = min(left.count, (u64)TILE), size = nearest.sought;
  double* room = heaps ? heaps + blockIdx.x * heap_size : shared;
  const List heap = {room + lane, (u32*)(room + (u64)width * size) + lane, width};
  const Levels levels(right.count);
  u64 evaluated = 0, measured = 0;
  for (;;) {
    const u32 block = __shfl_sync(WARP, lane == 0 ? atomicAdd(next, 1u) : 0, 0);
    if ((u64)block * TILE >= left.count) break;
    const bool active = block * TILE + lane < left.count;
    const u32 position = block * TILE + (active ? lane : 0), row = left.rows[position];
    const OwnRow own(left, position);
    Neighbour worst = {nearest.eps, NONE};
    if (left.rows != right.rows && size + nearest.drops_own <= right.count) {
      worst.distance = fmin(worst.distance, seed(levels, right, reference, own, row, size + nearest.drops_own));
    }
    for (u32 i = 0; active && i < size; i++) heap.set(i, worst);
    float limit, largest;
    auto shrink = [&] {
      limit = active ? bound.largest_sum(nearest.radius_for(worst.distance), own.total) : -1;
      largest = __uint_as_float(~least_in_warp(~__float_as_uint(fmaxf(limit, 0.0f))));
    };
    shrink();

    // Lane c keeps column c of the block's box. For each level, lane i keeps the gaps from that box to child i, and a
    // key for its distance from the box's centre.
    const float* own_box = left.boxes + box_place(block, min(lane, (u32)BOX_COLUMNS - 1), BOX_COLUMNS);
    const float low = own_box[0], high = own_box[32];
    float gaps[MOST_LEVELS];
    u32 keys[MOST_LEVELS], level = levels.top, parent = 0;
    for (bool entered = true;;) {
      const float* boxes = levels.box(right, level, parent * 32, BOX_COLUMNS);
      if (entered) {
        float from_box = 0, from_centre = 0;
#pragma unroll
        for (u32 c = 0; c < BOX_COLUMNS; c++) {
          const float a = __shfl_sync(WARP, low, c), b = __shfl_sync(WARP, high, c);
          from_box = add_difference(from_box, gap_to(right, boxes + lane, c, a, b));
          from_centre = add_difference(from_centre, gap_to(right, boxes + lane, c, (a + b) / 2, (a + b) / 2));
        }
        gaps[level] = from_box;
        keys[level] = lane < children_of(right, level, parent) ? (__float_as_uint(from_centre) & ~31u) | lane : NONE;
        entered = false;
      }
      const u32 key = least_in_warp(gaps[level] <= largest ? keys[level] : NONE);
      if (key == NONE) {
        if (level++ == levels.top) break;
        parent /= 32;
        continue;
      }
      if (lane == key % 32) keys[level] = NONE;
      if (!__any_sync(WARP, gaps_from_row(right, boxes + key % 32, own) <= limit)) continue;
      const u32 node = parent * 32 + key % 32;
      if (level > 0) {
        level--, parent = node, entered = true;
        continue;
      }

      float sums[TILE] = {};
      evaluated += active ? TILE : 0;
      if (!own.reaches(right, node, limit, sums)) continue;
      for (u32 mask = at_most(sums, limit) & inside(node * TILE, 0, right.count); mask;) {
        const u32 other = right.rows[node * TILE + take_bit(mask)];
        const Neighbour entry = {reference.distance(row, other), other};
        measured++;
        if (entry.before(worst) && !(nearest.drops_own && other == row)) worst = replace_worst(heap, size, entry);
      }
      shrink();
    }

    const List list = nearest.list(row);
    for (u32 rest = active ? size : 0; rest-- > 0;) {
      list.set(rest, worst.row == NONE ? nearest.missing() : worst);
      worst = replace_worst(heap, rest, heap.get(rest));
    }
  }
  add_from_warp(&totals->evaluated, evaluated);
  add_from_warp(&totals->rechecked, measured);
}
