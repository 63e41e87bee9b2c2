// Numbers rows, gives them their grid keys, and cuts a layout into blocks.
#include "grid.cuh"

extern "C" __global__ void number_rows(u32 first, u32 count, u32* rows) {
  if (thread_index() < count) rows[thread_index()] = first + thread_index();
}

// `stride` has no factor in common with `count`.
extern "C" __global__ void shuffle_rows(const u32* rows, u32 count, u64 stride, u32* shuffled) {
  if (thread_index() < count) shuffled[thread_index()] = rows[thread_index() * stride % count];
}

extern "C" __global__ void grid_keys(Table table, const __grid_constant__ Grid grid, const u32* rows, u32 count, u64* keys) {
  const u64 place = thread_index();
  if (place >= count) return;
  u64 key = 0;
  for (u32 a = 0; a < grid.count; a++) {
    key += (u64)grid.axes[a].step(table.value(rows[place], grid.axes[a].column)) << grid.axes[a].shift;
  }
  keys[place] = key;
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
