// The direct kernel. A warp takes a block of left rows, one to a lane. Compiled for the macros of its headers.
#include "index.cuh"
#include "sums.cuh"
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(128)
    filter(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  Outbox outbox(records, work.output);
  u64 evaluated = 0;
  for (Unit unit; take_unit(work, unit);) {
    const bool active = unit.first + lane_index() < unit.end;
    const u32 position = active ? unit.first + lane_index() : unit.first;
    const OwnRow own(left, position);
#if ROUNDS
    const Limits limits = {index.bound.largest_sum(index.radii[position], own.total), -1};
#else
    const Limits limits = index.bound.limits(own.total);
#endif

    for_each_range(index, left, unit.first, unit.end, right, work.mirrored ? unit.first + 1 : 0, [&](u32 start, u32 end) {
      const u32 own_start = !active ? end : work.mirrored ? max(start, position + 1) : start;
      for (u32 tile = own_tile(start / TILE, work, unit); tile * TILE < end; tile += work.parts) {
        const u32 wanted = inside(tile * TILE, own_start, end);
        evaluated += __popc(wanted);
        float sums[TILE] = {};
        if (!own.reaches(right, tile, limits.maybe, sums)) continue;
        const u32 sure = at_most(sums, limits.sure) & wanted;
        outbox.send(position, tile * TILE, sure, at_most(sums, limits.maybe) & wanted & ~sure);
      }
    });
  }
  outbox.close();
  add_from_warp(&records.totals->evaluated, evaluated);
}
