// The direct kernel. A warp takes a block of left rows, one to a lane. Each lane keeps its sums against a whole tile
// of right rows in registers, so every value that is loaded serves 32 pairs. Compiled for COLUMNS, SHORTC and
// the index.
#include "index.cuh"
#include "work.cuh"

// Columns that stay in registers, and columns between two looks at the sums under SHORTC.
constexpr u32 HELD = COLUMNS < 12 ? COLUMNS : 8, STRIDE = 8;

__device__ __forceinline__ void add_column(float (&sums)[TILE], float x, const float* line) {
#pragma unroll
  for (u32 i = 0; i < TILE; i += 4) {
    const float4 y = __ldg((const float4*)(line + i));
    const float differences[4] = {x - y.x, x - y.y, x - y.z, x - y.w};
#pragma unroll
    for (u32 j = 0; j < 4; j++) sums[i + j] = add_difference(sums[i + j], differences[j]);
  }
}

__device__ __forceinline__ bool any_in_reach(const float (&sums)[TILE], float limit) {
  float nearest = sums[0];
#pragma unroll
  for (u32 i = 1; i < TILE; i++) nearest = fminf(nearest, sums[i]);
  return __any_sync(WARP, nearest <= limit);
}

// Shifts in the sign of each `limit - sum`.
__device__ __forceinline__ u32 at_most(const float (&sums)[TILE], float limit) {
  u32 above = 0;
#pragma unroll
  for (int i = TILE - 1; i >= 0; i--) above = __funnelshift_l(__float_as_uint(limit - sums[i]), above, 1);
  return ~above;
}

// The mask of the positions from `base` that lie in `start..end`.
__device__ __forceinline__ u32 inside(u32 base, u32 start, u32 end) {
  const u32 from = min(max(start, base) - base, 32u), to = min(max(end, base) - base, 32u);
  return (u32)(~0ull << from) & ~(u32)(~0ull << to);
}

extern "C" __global__ void __launch_bounds__(128)
    filter(const __grid_constant__ Index index, Layout left, Layout right, Work work, Records records) {
  Outbox outbox(records, work.goal);
  u64 evaluated = 0;
  for (Unit unit; take_unit(work, unit);) {
    const bool active = unit.first + lane_index() < unit.end;
    const u32 position = active ? unit.first + lane_index() : unit.first;
    const float* xs = left.tiles + (u64)(position / TILE) * COLUMNS * TILE + position % TILE;
    float held[HELD], own_total = 0;
#pragma unroll
    for (u32 c = 0; c < HELD; c++) held[c] = xs[c * TILE];
    for (u32 c = 0; c < COLUMNS; c++) own_total = add_difference(own_total, xs[c * TILE]);
    const Limits limits = index.bound.limits(own_total);

    for_each_range(index, left, unit.first, unit.end, right, work.mirrored ? unit.first + 1 : 0, [&](u32 start, u32 end) {
      const u32 own_start = !active ? end : work.mirrored ? max(start, position + 1) : start;
      for (u32 tile = own_tile(start / TILE, work, unit); tile * TILE < end; tile += work.parts) {
        const float* ys = right.tiles + (u64)tile * COLUMNS * TILE;
        const u32 wanted = inside(tile * TILE, own_start, end);
        evaluated += __popc(wanted);
        float sums[TILE] = {};
#pragma unroll
        for (u32 c = 0; c < HELD; c++) add_column(sums, held[c], ys + c * TILE);
#pragma unroll 1
        for (u32 done = HELD; done < COLUMNS; done += STRIDE) {
          if (SHORTC && !any_in_reach(sums, limits.maybe)) break;
#pragma unroll
          for (u32 c = done; c < done + STRIDE; c++) {
            if (COLUMNS % STRIDE == 0 || c < COLUMNS) add_column(sums, __ldg(xs + c * TILE), ys + c * TILE);
          }
        }
        if (!any_in_reach(sums, limits.maybe)) continue;
        const u32 sure = at_most(sums, limits.sure) & wanted;
        outbox.send(position, tile * TILE, sure, at_most(sums, limits.maybe) & wanted & ~sure);
      }
    });
  }
  outbox.close();
  add_from_warp(&records.totals->evaluated, evaluated);
}
