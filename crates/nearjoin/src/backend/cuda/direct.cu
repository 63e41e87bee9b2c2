// The direct kernel. A warp takes a block of left rows, one to a lane. Compiled for the macros of its headers, and for SETS: whether
// it passes over the solid tiles of a block's own set, and unites it with others at once.
#include "index.cuh"
#include "sums.cuh"
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(128)
    filter(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  Outbox outbox(records, work.output);
  Meter meter;
  u64 evaluated = 0, doubts = 0;
  for (Unit unit; take_unit(work, right.count, unit);) {
    const bool active = unit.first + lane_index() < unit.end;
    const u32 position = active ? unit.first + lane_index() : unit.first;
    const OwnRow own(left, position);
#if ROUNDS
    const Limits limits = {index.bound.largest_sum(index.radii[position], own.total), -1};
#else
    const Limits limits = index.bound.limits(own.total);
#endif
    uint2 span = !active ? make_uint2(0, 0) : left.spans ? left.spans[position] : make_uint2(0, ~0u);
    if (work.mirrored) span.x = max(span.x, position + 1);
    u32 set = SETS && work.sets.is_core(position) ? position : NO_SET;

    for_each_range(index, left, unit.first, unit.end, right, unit.from, unit.to, [&](u32 start, u32 end) {
      start = max(start, unit.from);
      for (u32 tile = own_tile(start / TILE, unit); start < end && tile * TILE < end; tile += unit.parts) {
        u32 wanted = inside(tile * TILE, max(start, span.x), min(end, span.y));
        const u32 ahead = SETS ? work.sets.ahead[tile] : 0;
        if (ahead) {
          const u32 other = work.sets.root(tile * TILE);
          if (set != NO_SET && set != other) set = work.sets.root(set);
          if (__all_sync(WARP, set == other)) {
            unit.from = ahead * TILE, tile = own_tile(ahead, unit) - unit.parts;
            continue;
          }
          if (set == other) wanted = 0;
        }
        if (meter.stops(work.quota, evaluated, outbox.filled, doubts, work.next, work.units, records.totals)) {
          unit.from = unit.to;
          return;
        }
        evaluated += __popc(wanted);
        real sums[TILE] = {};
        if (!own.reaches(right, tile, limits.maybe, sums)) continue;
        u32 sure = at_most(sums, limits.sure) & wanted, unsure = at_most(sums, limits.maybe) & wanted & ~sure;
        if (ahead && set != NO_SET && sure) set = work.sets.unite(set, tile * TILE), sure = unsure = 0;
        doubts += __popc(unsure);
        outbox.send(position, tile * TILE, sure, unsure);
      }
    });
  }
  outbox.close();
  add_from_warp(&records.totals->evaluated, evaluated);
}
