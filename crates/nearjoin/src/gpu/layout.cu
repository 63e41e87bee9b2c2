// Puts rows in index order, makes their working copy, and cuts them into blocks.
#include "grid.cuh"

// The rows are `list`, or without one those from `first` on.
extern "C" __global__ void grid_keys(Table table, const __grid_constant__ Grid grid, const u32* list, u32 first,
                                     u32 count, u64* keys, u32* rows) {
  const u64 place = thread_index();
  if (place >= count) return;
  const u32 row = list ? list[place] : first + place;
  u64 key = 0;
  for (u32 a = 0; a < grid.count; a++) {
    key += (u64)grid.axes[a].step(table.value(row, grid.axes[a].column)) << grid.axes[a].shift;
  }
  keys[place] = key;
  rows[place] = row;
}

struct Column {
  double centre;
  u64 source;
};

// `Frame::working` for each position. Those past the end of the last tile hold a far-away point.
extern "C" __global__ void fill_tiles(Table table, const u32* rows, u32 count, const Column* columns, double scale,
                                      float clamp, float* tiles) {
  const u64 position = thread_index();
  if (position / TILE * TILE >= count) return;
  float* values = tiles + position / TILE * table.columns * TILE + position % TILE;
  for (u32 c = 0; c < table.columns; c++) {
    float value = -clamp;
    if (position < count) value = __dmul_rn(__dsub_rn(table.value(rows[position], columns[c].source), columns[c].centre), scale);
    values[c * TILE] = fminf(fmaxf(value, -clamp), clamp);
  }
}

// A block starts every `size` positions within a cell.
extern "C" __global__ void mark_blocks(Layout left, u32 cell_shift, u32 size, u32* marks) {
  const u64 position = thread_index();
  if (position >= left.count) return;
  const u32 cell_start = first_at_least(left.keys, 0, position, left.keys[position] >> cell_shift << cell_shift);
  marks[position] = (position - cell_start) % size == 0;
}

extern "C" __global__ void list_blocks(const u32* marks, const u64* marks_before, u32 count, u32* starts) {
  const u64 position = thread_index();
  if (position == count || (position < count && marks[position])) starts[marks_before[position]] = position;
}

// One warp counts each block's candidates. The key falls as the load rises, and is coarse, so that a stable sort
// leaves neighbouring blocks together.
extern "C" __global__ void weigh_blocks(const __grid_constant__ Grid grid, Layout left, Layout right, const u32* starts,
                                        u32 blocks, u32 mirrored, u64* keys, u32* order) {
  const u64 block = thread_index() / 32;
  if (block >= blocks) return;
  const u32 first = starts[block];
  u32 load = 0;
  for_each_range(grid, left, first, starts[block + 1], right, mirrored ? first + 1 : 0,
                 [&](u32 start, u32 end) { load += end - start; });
  if (lane_index() == 0) {
    keys[block] = __clz(load | 1023);
    order[block] = block;
  }
}
