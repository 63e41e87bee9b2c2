// Multi-index hashing, as space/bits.rs explains it. Compiled for HEAD: the leading words of a row that a table has a copy of, 2 or 4.
#include "conditions.cuh"
#include "work.cuh"

struct __align__(4 * HEAD) Head {
  u32 words[HEAD];
};

// A layout's positions in the order of their keys in one table: their groups, and then their hashes.
struct Hashed {
  const u64* keys;
  const u32* positions;
  const Head* heads;
};

// `groups` may be null.
extern "C" __global__ void hash_rows(Table table, const u32* groups, const u32* rows, u32 count, const u32* mask, u32 bits, u64* keys,
                                     u32* positions) {
  const u64 position = thread_index();
  if (position >= count) return;
  const u32 row = rows[position];
  u64 hash = 0;
  for (u32 c = 0; c < table.columns; c++) hash = ((hash << 29 | hash >> 35) ^ (table.words(row)[c] & mask[c])) * 0x9e3779b97f4a7c15ull;
  keys[position] = (groups ? (u64)groups[row] << bits : 0) | hash >> (64 - bits);
  positions[position] = position;
}

// Without `rows`, each position has the row of its own number.
extern "C" __global__ void copy_heads(Table table, const u32* rows, const u32* positions, u32 count, Head* heads) {
  if (thread_index() >= count) return;
  const u32 position = positions[thread_index()], *words = table.words(rows ? rows[position] : position);
  Head head;
#pragma unroll
  for (u32 c = 0; c < HEAD; c++) head.words[c] = c < table.columns ? words[c] : 0;
  heads[thread_index()] = head;
}

struct Probe {
  Hashed own, others;
  const u32* masks;  // of all tables
  u32* next;         // the host cancels by raising it
  u32 number, most;  // of the table, and of the bits that may differ
  u32 units, unit_tiles;
  u32 mirrored, output;
};

// Whether two rows match, and this is the first table in which their keys are equal.
__device__ __forceinline__ bool belongs(const Probe& probe, const u32* xs, const u32* ys, u32 columns) {
  u32 differing = 0;
  for (u32 c = 0; c < columns; c++) differing += __popc(xs[c] ^ ys[c]);
  for (u32 table = 0; differing <= probe.most && table <= probe.number; table++) {
    u32 unequal = 0;
    for (u32 c = 0; c < columns; c++) unequal |= (xs[c] ^ ys[c]) & probe.masks[table * columns + c];
    if (!unequal) return table == probe.number;
  }
  return false;
}

// Each lane takes a left row through the right rows that have its key. A record has one pair.
extern "C" __global__ void __launch_bounds__(128)
    probe(Probe probe, Layout left, Layout right, Table left_table, Table right_table, Conditions conditions, Records records) {
  Outbox outbox(records, probe.output);
  u64 evaluated = 0;
  for (;;) {
    const u32 unit = __shfl_sync(WARP, lane_index() == 0 ? atomicAdd(probe.next, 1u) : 0, 0);
    if (unit >= probe.units) break;
    for (u32 tile = unit * probe.unit_tiles; tile < (unit + 1) * probe.unit_tiles && (u64)tile * TILE < left.count; tile++) {
      const u32 place = min((u64)tile * TILE + lane_index(), left.count - 1), position = probe.own.positions[place];
      const u64 key = probe.own.keys[place];
      const Head head = probe.own.heads[place];
      u32 at = probe.mirrored ? place + 1 : first_at_least(probe.others.keys, 0, right.count, key), reach = 1;
      while (reach < right.count - at && probe.others.keys[at + reach] == key) reach *= 2;
      const bool is_idle = place != tile * TILE + lane_index();
      const u32 end = is_idle ? at : first_at_least(probe.others.keys, at, min((u64)at + reach, right.count), key + 1);
      evaluated += end - at;
      for (; __any_sync(WARP, at < end); at = min(at + 32, end)) {
        u32 near = 0;
#pragma unroll 4
        for (u32 i = 0; i < min(end - at, 32u); i++) {
          const Head other = probe.others.heads[at + i];
          u32 differing = 0;
#pragma unroll
          for (u32 c = 0; c < HEAD; c++) differing += __popc(head.words[c] ^ other.words[c]);
          near |= (u32)(differing <= probe.most) << i;
        }
        while (__any_sync(WARP, near)) {
          u32 other = 0, found = 0;
          if (near) {
            other = probe.others.positions[at + take_bit(near)];
            const u32 row = left.rows[position], other_row = right.rows[other];
            found = belongs(probe, left_table.words(row), right_table.words(other_row), left_table.columns);
            found = conditions.admitted(row, found, [&](u32) { return other_row; });
          }
          const bool is_measured = CONDITIONS && conditions.are_measured;
          outbox.send(position, other, is_measured ? 0 : found, is_measured ? found : 0);
        }
      }
    }
  }
  outbox.close();
  add_from_warp(&records.totals->evaluated, evaluated);
}
