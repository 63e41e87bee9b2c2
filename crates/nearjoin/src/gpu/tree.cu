// Builds the tree of index/tree.rs level by level: every node of a level is split by one sort.
#include "frame.cuh"
#include "tree.cuh"

struct Split {
  u32 column;
  float pivot;
};

// One warp looks at a sample of each node of `size` positions. It picks the column that varies most, and the
// sampled value nearest to where the node will be cut.
extern "C" __global__ void choose_splits(Frame frame, const u32* rows, u32 count, u64 size, Split* splits) {
  const u64 node = thread_index() / 32, first = node * size;
  if (first >= count) return;
  const u64 length = min(size, count - first);
  const u32 row = rows[first + lane_index() * length / 32];
  float widest = -1, own = 0;
  u32 chosen = 0;
  for (u32 c = 0; c < tree_columns(frame.table.columns); c++) {
    const float value = frame.working(row, c), offset = value - __shfl_sync(WARP, value, 0);
    float sum = offset, squares = offset * offset;
    for (u32 step = 16; step > 0; step /= 2) {
      sum += __shfl_xor_sync(WARP, sum, step);
      squares += __shfl_xor_sync(WARP, squares, step);
    }
    const float spread = __shfl_sync(WARP, squares - sum / 32 * sum, 0);
    if (spread > widest) widest = spread, chosen = c, own = value;
  }
  u32 rank = 0;
  for (u32 lane = 0; lane < 32; lane++) {
    const float other = __shfl_sync(WARP, own, lane);
    rank += other < own || (other == own && lane < lane_index());
  }
  if (rank == min(16 * size / length, 31ull)) splits[node] = {chosen, own};
}

// A key is the node, then the leading `bits` of the value's offset from the pivot. A float's leading bits are finest
// near zero, so few of them place the cut well at any scale.
extern "C" __global__ void split_keys(Frame frame, const u32* rows, u32 count, u64 size, const Split* splits, u32 bits,
                                      u64* keys) {
  const u64 position = thread_index();
  if (position >= count) return;
  const u64 node = position >> (63 - __clzll(size));
  const int offset = __float_as_int(frame.working(rows[position], splits[node].column) - splits[node].pivot);
  keys[position] = node << bits | ((u32)offset ^ ((u32)(offset >> 31) | 1u << 31)) >> (32 - bits);
}

// One warp finds the box of each of `nodes` nodes: of a tile if there is no level `below`, else of its 32 children.
extern "C" __global__ void fill_boxes(Frame frame, const u32* rows, u32 children, const float* below, u32 nodes, float* level) {
  const u64 node = thread_index() / 32;
  if (node >= nodes) return;
  const u32 columns = tree_columns(frame.table.columns), child = min(thread_index(), (u64)children - 1);
  for (u32 c = 0; c < columns; c++) {
    float low = below ? below[box_place(child, c, columns)] : frame.working(rows[child], c);
    float high = below ? below[box_place(child, c, columns) + 32] : low;
    for (u32 step = 16; step > 0; step /= 2) {
      low = fminf(low, __shfl_xor_sync(WARP, low, step));
      high = fmaxf(high, __shfl_xor_sync(WARP, high, step));
    }
    if (lane_index() < 2) level[box_place(node, c, columns) + 32 * lane_index()] = lane_index() ? high : low;
  }
}
