// Readies the matrix kernel for a SCORED metric. A left row reaches as far as `constant + radius * (shift + weight)`, where the weight is
// the right row's. SIZED rows are in falling order of size within their group, so a tile has like weights, and the right rows in reach of
// a left row are one span.
#include "reference.cuh"

#if SIZED
// The low half of a key has the size, rounded up.
__device__ __forceinline__ double size_in(u64 key) { return __uint_as_float(~(u32)key); }
__device__ __forceinline__ u64 key_of(u64 group, double size) { return group << 32 | ~__float_as_uint(__double2float_ru(size)); }
__device__ __forceinline__ double weight_of([[maybe_unused]] double size) { return WEIGHT; }

// `groups` may be null.
extern "C" __global__ void find_size_keys(Table table, const u32* groups, const u32* rows, u32 count, u64* keys) {
  if (thread_index() >= count) return;
  const u32 row = rows[thread_index()];
  keys[thread_index()] = key_of(groups ? groups[row] : 0, table.size(row));
}

// A warp serves 128 positions.
extern "C" __global__ void weigh_tiles(Table table, const u32* rows, u32 count, float2* weights) {
  const u64 first = thread_index() / 32 * 128;
  if (first >= count) return;
  float least = infinity(), most = 0;
  for (u64 position = first + lane_index(); position < min(first + 128, (u64)count); position += 32) {
    const double weight = weight_of(table.size(rows[position]));
    least = fminf(least, __double2float_rd(weight)), most = fmaxf(most, __double2float_ru(weight));
  }
  least = least_in_warp(least), most = most_in_warp(most);
  if (lane_index() == 0) weights[first / 128] = make_float2(least, most);
}

// The first of some positions for which `test` fails, given that it fails for all later ones too.
template <class Test>
__device__ __forceinline__ u32 first_failing(u32 from, u32 to, Test test) {
  while (from < to) {
    const u32 middle = from + (to - from) / 2;
    if (test(middle)) from = middle + 1;
    else to = middle;
  }
  return from;
}
#endif

// Gives each left position its aim, from `radii` or else from `eps`. A SIZED one also gets its span, of at most `window` positions round
// those that tend to be nearest. An empty span widens no other.
extern "C" __global__ void aim_scores(Layout left, Layout right, Reference reference, double eps, const float* radii, u32 window,
                                      float2* aims, uint2* spans) {
  const u64 position = thread_index();
  if (position >= left.count) {
    if (position < padded_rows(left.count)) aims[position] = make_float2(-1, 0);
    return;
  }
  const u32 row = left.rows[position];
  const float radius = radii ? radii[position] : __double2float_ru(reference.radius(eps, row));
#if SIZED
  const double size = reference.left.size(row), shift = SHIFT;
  aims[position] = make_float2(radius, shift);

  const u64 group = left.keys[position] >> 32;
  const u32 start = first_at_least(right.keys, 0, right.count, group << 32);
  const u32 end = first_at_least(right.keys, start, right.count, (group + 1) << 32);
  const u32 centre = first_at_least(right.keys, start, end, key_of(group, NEAREST_SIZE));
  auto is_beyond = [&](u32 other) {
    const double own = size_in(right.keys[other]);
    return reference.left.constant + radius * (shift + weight_of(own)) < (BITS ? fabs(size - own) : 0);
  };
  const u32 length = min(window, end - start), first = min(max(centre, start + length / 2) - length / 2, end - length);
  const u32 from = first_failing(first, centre, is_beyond);
  const u32 to = first_failing(centre, first + length, [&](u32 other) { return !is_beyond(other); });
  spans[position] = from < to ? make_uint2(from, to) : make_uint2(~0u, 0);
#else
  aims[position] = make_float2(radius, 0);
#endif
}
