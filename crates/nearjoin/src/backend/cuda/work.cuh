// How a filter kernel takes its work and hands over its verdicts.
#pragma once
#include "quota.cuh"
#include "sets.cuh"

// The edges of a histogram that are not negative, and the pairs that have been counted up to each from the one before.
struct Binning {
  const struct Bound* edges;
  u64* counts;
  u64 count;
};

// A unit is one block of left positions against every `parts`-th tile of its candidates. Only the first blocks are so `divided`.
struct Work {
  Blocks blocks;
  const u32* order;  // of the blocks, or null
  u32* next;         // the host cancels by raising it
  u32 units, parts, mirrored, output;
  u32 first_block, divided;
  u32 band[2];  // under a mirror, the right positions that take part, counted from a block's first
  Quota quota;
  Sets sets;
  Binning binning;
};

struct Unit {
  u32 first, end, part, parts;
  u32 from, to;  // its right positions
};

// Takes the warp's next unit, if any is left.
__device__ __forceinline__ bool take_unit(const Work& work, u32 right_count, Unit& unit) {
  u32 taken = 0;
  if (lane_index() == 0) taken = atomicAdd(work.next, 1u);
  taken = __shfl_sync(WARP, taken, 0);
  if (taken >= work.units) return false;
  const u32 parts = taken < work.divided * work.parts ? work.parts : 1;
  const u32 place = parts > 1 ? taken / parts : taken - work.divided * (work.parts - 1);
  const u32 block = work.order ? work.order[place] : work.first_block + place;
  const u32 first = work.blocks.start(block);
  unit = {first, work.blocks.start(block + 1), parts > 1 ? taken % parts : 0, parts, 0, right_count};
  if (work.mirrored) unit.from = first + min(work.band[0], right_count - first), unit.to = first + min(work.band[1], right_count - first);
  return true;
}

// The unit's first tile from `tile` on.
__device__ __forceinline__ u32 own_tile(u32 tile, const Unit& unit) {
  return unit.parts > 1 ? tile + (unit.part + unit.parts - tile % unit.parts) % unit.parts : tile;
}

// A record is a left position, a right position, and two masks over 32 right positions from there (see
// `step_of`): the pairs that are surely in, and the unsure ones. A slot with no bit in either is empty.
struct Records {
  uint4* slots;
  u64 capacity;
  Totals* totals;
  float* keys;  // one for each slot, or null; see select.cu
  u64 run;      // the slots that a warp claims at a time
};

#ifdef SPREAD
// How far past a record's right position a bit of its masks lies. A thread of the matrix kernel has two of every
// eight positions.
__device__ __forceinline__ u32 step_of(u32 bit) { return SPREAD ? bit / 2 * 8 + bit % 2 : bit; }
#endif

#ifndef KEYS
#define KEYS 0
#endif

// A warp's end of the record buffer. It claims slots in runs, which keeps atomics rare. Records beyond the
// capacity are counted and dropped, and the host runs the task again.
struct Outbox {
  const Records& records;
  const bool counting;
  u64 at = 0, pairs = 0, filled = 0;
  u32 room = 0;

  __device__ Outbox(const Records& records, u32 output) : records(records), counting(output == OUTPUT_TOTAL) {}

  // Called by the whole warp.
  __device__ __forceinline__ void send(u32 left, u32 right, u32 sure, u32 unsure, float key = 0) {
    filled += (sure | unsure) != 0;
    if (counting) {
      pairs += __popc(sure);
      sure = 0;
    }
    const u32 senders = __ballot_sync(WARP, sure | unsure), count = __popc(senders);
    if (count > room) {
      clear_rest();
      if (lane_index() == 0) at = atomicAdd(&records.totals->slots, records.run);
      at = __shfl_sync(WARP, at, 0);
      room = records.run;
    }
    const u64 slot = at + __popc(senders & ((1u << lane_index()) - 1));
    if ((sure | unsure) && slot < records.capacity) {
      records.slots[slot] = make_uint4(left, right, sure, unsure);
      if (KEYS) records.keys[slot] = key;
    }
    at += count;
    room -= count;
  }

  __device__ __forceinline__ void clear_rest() {
    for (u32 i = lane_index(); i < room && at + i < records.capacity; i += 32) records.slots[at + i] = make_uint4(0, 0, 0, 0);
  }

  __device__ __forceinline__ void close() {
    clear_rest();
    add_from_warp(&records.totals->pairs, pairs);
    add_from_warp(&records.totals->records, filled);
  }
};
