// Puts the pairs of records in the bins of a histogram, by their reference distances. Compiled for SPREAD and the metric.
#include "digits.cuh"
#include "reference.cuh"
#include "work.cuh"

// `Bins` in space/bins.rs. A slot has so many `words`: a count, and with weights whether a product is not finite, and the digits of their
// sum. Blocks take turns with so many `copies` of all slots.
struct Bins {
  const double *edges, *left_weights, *right_weights;
  u64* slots;
  u64 count, words, copies;
};

extern "C" __global__ void bin(const uint4* records, u64 count, Layout left, Layout right, Reference reference, Bins bins) {
  if (thread_index() >= count) return;
  const uint4 record = records[thread_index()];
  for (u32 rest = record.z | record.w; rest;) {
    const u32 row = left.rows[record.x], other = right.rows[record.y + step_of(take_bit(rest))];
    const double distance = reference.weighed(row, other);
    if (!(distance <= bins.edges[bins.count - 1])) continue;
    u32 slot = 0;
    for (u32 to = bins.count - 1; slot < to;) {
      const u32 middle = (slot + to) / 2;
      if (bins.edges[middle] < distance) slot = middle + 1;
      else to = middle;
    }
    u64* words = bins.slots + (blockIdx.x % bins.copies * bins.count + slot) * bins.words;
    atomicAdd(words, 1ull);
    if (!bins.left_weights) continue;
    const double product = __dmul_rn(bins.left_weights[row], bins.right_weights[other]);
    if (!isfinite(product)) atomicOr(words + 1, 1ull);
    else Term::of(product).spread([&](u32 digit, u64 piece) { atomicAdd(words + 2 + digit, piece); });
  }
}
