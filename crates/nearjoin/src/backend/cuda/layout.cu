// Numbers rows, gives them their keys, finds the spans of their groups, and cuts a layout into blocks.
#include "grid.cuh"

extern "C" __global__ void number_rows(u32 first, u32 count, u32* rows) {
  if (thread_index() < count) rows[thread_index()] = first + thread_index();
}

// `stride` has no factor in common with `count`.
extern "C" __global__ void shuffle_rows(const u32* rows, u32 count, u64 stride, u32* shuffled) {
  if (thread_index() < count) shuffled[thread_index()] = rows[thread_index() * stride % count];
}

// `groups` may be null.
extern "C" __global__ void find_keys(Table table, const __grid_constant__ Grid grid, const u32* groups, const u32* rows, u32 count,
                                     u64* keys) {
  const u64 place = thread_index();
  if (place >= count) return;
  u64 key = groups ? (u64)groups[rows[place]] << grid.bits : 0;
  for (u32 a = 0; a < grid.count; a++) {
    key += (u64)grid.axes[a].step(table.value(rows[place], grid.axes[a].column)) << grid.axes[a].shift;
  }
  keys[place] = key;
}

// The right positions in the group of each left position, or those of them that are `from..to` places past the first.
extern "C" __global__ void find_spans(Layout left, Layout right, u32 shift, u32 from, u32 to, uint2* spans) {
  if (thread_index() >= left.count) return;
  const u64 group = left.keys[thread_index()] >> shift;
  const u32 start = first_at_least(right.keys, 0, right.count, group << shift);
  const u32 length = first_at_least(right.keys, start, right.count, (group + 1) << shift) - start;
  spans[thread_index()] = make_uint2(start + min(from, length), start + min(to, length));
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
