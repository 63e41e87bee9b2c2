// The tree search for the edges between components, as in cpu/bridges.rs. A node whose rows are all in one component is passed over by that
// component's rows. Those that share a tile go through the tree together, no further than the lightest edge that it is known to have.
#include "quota.cuh"
#include "reference.cuh"
#include "spanning.cuh"
#include "walk.cuh"

// The label of a node that has several components.
constexpr u32 MIXED = NO_ROW - 1;

extern "C" __global__ void label_positions(Forest forest, Layout layout, u32* labels) {
  if (thread_index() < layout.count) labels[thread_index()] = forest.components[layout.rows[thread_index()]];
}

// A warp labels each node of a level, from so many `children`.
extern "C" __global__ void label_nodes(const u32* below, u32 children, u32* level) {
  if (thread_index() / 32 * 32 >= children) return;
  const u32 own = below[min(thread_index(), (u64)children - 1)];
  const bool is_one = __all_sync(WARP, own == __shfl_sync(WARP, own, 0));
  if (lane_index() == 0) level[thread_index() / 32] = is_one ? own : MIXED;
}

__device__ __forceinline__ u64 weigh(const Forest& forest, const Reference& reference, u32 row, u32 other) {
  return Edge::key_of(fmax(reference.distance(row, other), fmax(forest.cores[row], forest.cores[other])));
}

// Adjacent positions in two components give each a key to start from. An edge that is so light starts at a row in doubt, so the search
// finds it again.
extern "C" __global__ void seed_keys(Forest forest, Layout layout, Reference reference, const u32* labels) {
  const u64 position = thread_index();
  if (position + 1 >= layout.count || labels[position] == labels[position + 1]) return;
  const u32 rows[2] = {layout.rows[position], layout.rows[position + 1]};
  if (!forest.in_doubt[rows[0]] && !forest.in_doubt[rows[1]]) return;
  const u64 key = weigh(forest, reference, rows[0], rows[1]);
  for (u32 end = 0; end < 2; end++) {
    if (forest.in_doubt[rows[end]]) lower(&forest.first_keys[labels[position + end]], key);
  }
}

struct Bridging {
  const u32 *labels, *node_labels;
  u32* next;           // the host cancels by raising it
  double gain, floor;  // `Scale` in space/bound.rs
  Bound bound;
  Quota quota;
};

// A warp takes this many tiles at a time.
constexpr u32 UNIT_TILES = 4;

extern "C" __global__ void __launch_bounds__(64)
    bridge(Forest forest, Layout layout, Reference reference, const __grid_constant__ Bridging search, u32 units, Totals* totals) {
  const u32 lane = lane_index();
  const Levels levels(layout.count);
  Meter meter;
  u64 evaluated = 0, measured = 0;
  for (u32 block = 0, end = 0;; block++) {
    if (block == end) {
      const u32 unit = __shfl_sync(WARP, lane == 0 ? atomicAdd(search.next, 1u) : 0, 0);
      if (unit >= units) break;
      block = unit * UNIT_TILES, end = min((u64)block + UNIT_TILES, (layout.count + TILE - 1) / TILE);
    }
    const u32 position = min((u64)block * TILE + lane, layout.count - 1), row = layout.rows[position], label = search.labels[position];
    const bool in_doubt = position == block * TILE + lane && forest.in_doubt[row];
    u32 waiting = __ballot_sync(WARP, in_doubt);
    if (!waiting) continue;
    const OwnRow own(layout, position);
    const real* own_box = layout.boxes + box_place(block, min(lane, (u32)BOX_COLUMNS - 1), BOX_COLUMNS);
    const u64 core = Edge::key_of(forest.cores[row]);
    u64 best_key = ~0ull;
    u32 best = NO_ROW;
    while (waiting) {
      const u32 component = __shfl_sync(WARP, label, __ffs(waiting) - 1);
      const bool active = in_doubt && label == component;
      waiting &= ~__ballot_sync(WARP, active);
      u64 seen = 0;
      real limit = -1;
      auto narrow = [&](u64 key) {
        seen = key;
        const double radius = reference.radius(Edge::weight_of(key), row) * search.gain + search.floor;
        limit = active && core <= key ? search.bound.largest_sum(radius, own.total) : -1;
      };
      narrow(*(volatile u64*)&forest.first_keys[component]);
      if (!__any_sync(WARP, limit >= 0)) continue;
      auto skips = [&](u32 level, u32 node) { return search.node_labels[levels.place(level, node)] == component; };
      for_each_tile(levels, layout, own_box, own, make_uint2(0, layout.count), limit, skips, [&](u32 tile) {
        if (meter.stops(search.quota, evaluated, 0, measured, search.next, units, totals)) return false;
        const u64 shared = *(volatile u64*)&forest.first_keys[component], other_position = (u64)tile * TILE + lane;
        const u32 foreign = __ballot_sync(WARP, other_position < layout.count && search.labels[other_position] != component);
        if (shared < seen) narrow(shared);
        real sums[TILE] = {};
        evaluated += limit >= 0 ? TILE : 0;
        if (!own.reaches(layout, tile, limit, sums)) return true;
        const u64 before = seen;
        for (u32 mask = at_most(sums, limit) & foreign; mask;) {
          const u32 other = layout.rows[tile * TILE + take_bit(mask)];
          const u64 key = weigh(forest, reference, row, other);
          measured++;
          if (key < best_key || (key == best_key && other < best)) best_key = key, best = other;
          if (key < seen) narrow(key), mask &= at_most(sums, limit);
        }
        if (seen < before) lower(&forest.first_keys[component], seen);
        return true;
      });
    }
    if (best != NO_ROW) forest.offer(row, best_key, best);
  }
  add_from_warp(&totals->evaluated, evaluated);
  add_from_warp(&totals->rechecked, measured);
}
