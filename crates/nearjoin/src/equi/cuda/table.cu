// The equi-join's hash table, after Kaldewey et al. Compiled for WIDE codes or narrow ones, for PROBE_TILE, PARTS,
// PART_TILE and RESULT_CACHE. Blocks have 256 threads.
//
// A slot is a tag in the high half and one more than a place in the low half, or 0. A bucket is one 32-byte sector of four
// slots, filled from the front by compare-and-swap.

typedef unsigned int u32;
typedef unsigned long long u64;
#if WIDE
typedef u64 Code;
#else
typedef u32 Code;
#endif

constexpr u32 WARP = 0xffffffffu, NONE = ~0u, SLOTS = 4, THREADS = 256, EACH = PROBE_TILE / THREADS;

struct __align__(16) TwoSlots {
  u64 a, b;
};

struct Table {
  u64* slots;
  const Code* codes;  // by place; only wide ones are read again
  u64 buckets, mask;

  // `Code::hash` in encode.rs.
  __device__ u64 hash(Code code) const {
#if WIDE
    u64 mixed = (code ^ code >> 32) * 0xbf58476d1ce4e5b9ull;
    mixed = (mixed ^ mixed >> 29) * 0x94d049bb133111ebull;
    return (mixed ^ mixed >> 32) & mask;
#else
    const u32 mixed = (code ^ code >> 16) * 0x21f0aaadu;
    return ((u64)((mixed ^ mixed >> 15) * 0x735a2d97u) << 32 & mask) | code;
#endif
  }

  __device__ u64 first_bucket(u64 hash) const { return (hash >> 32) * buckets >> 32; }
  __device__ u64 next(u64 bucket) const { return bucket + 1 == buckets ? 0 : bucket + 1; }

  // Whether a slot that is not empty holds the code with this hash.
  template <class Own>
  __device__ bool holds(u64 slot, u64 hash, Own code) const {
    return (u32)(slot >> 32) == (u32)hash && (!WIDE || codes[(u32)slot - 1] == code());
  }

  __device__ u32 find(Code code) const {
    const u64 own = hash(code);
    for (u64 bucket = first_bucket(own);; bucket = next(bucket)) {
      const TwoSlots low = ((const TwoSlots*)slots)[2 * bucket], high = ((const TwoSlots*)slots)[2 * bucket + 1];
      const u64 held[SLOTS] = {low.a, low.b, high.a, high.b};
#pragma unroll
      for (u32 i = 0; i < SLOTS; i++) {
        if (held[i] == 0 || holds(held[i], own, [&] { return code; })) return (u32)held[i] - 1;
      }
    }
  }

  // Returns the leader, if the code has one already.
  __device__ u32 insert(u64 own, u32 place) const {
    for (u64 bucket = first_bucket(own);; bucket = next(bucket)) {
      for (u64* slot = slots + bucket * SLOTS; slot < slots + (bucket + 1) * SLOTS; slot++) {
        // A slot is written once, so a stale 0 costs only the attempt.
        u64 held = *slot;
        if (held == 0) held = atomicCAS(slot, 0ull, own << 32 | (place + 1));
        if (held == 0) return NONE;
        if (holds(held, own, [&] { return codes[place]; })) return (u32)held - 1;
      }
    }
  }
};

__device__ __forceinline__ u64 thread_index() { return (u64)blockIdx.x * THREADS + threadIdx.x; }
__device__ __forceinline__ u32 lanes_before(u32 mask) { return __popc(mask & ((1u << threadIdx.x % 32) - 1)); }

// The partitioned variant deals the codes into parts by their hashes, so that one stretch of the table is filled at a time.
// This visits the part and the place of each code in a block's tile.
template <class Visit>
__device__ __forceinline__ void each_in_tile(const Table& table, u32 count, Visit visit) {
  const u64 start = (u64)blockIdx.x * PART_TILE, end = min(start + PART_TILE, (u64)count);
#pragma unroll 8
  for (u64 place = start + threadIdx.x; place < end; place += THREADS) {
    const Code code = table.codes[place];
    visit((table.hash(code) >> 32) * PARTS >> 32, code, (u32)place);
  }
}

// `sizes` has each part's codes in each block, part by part.
extern "C" __global__ void count_parts(Table table, u32 count, u32* sizes) {
  __shared__ u32 own[PARTS];
  for (u32 part = threadIdx.x; part < PARTS; part += THREADS) own[part] = 0;
  __syncthreads();
  each_in_tile(table, count, [&](u32 part, Code, u32) { atomicAdd(&own[part], 1u); });
  __syncthreads();
  for (u32 part = threadIdx.x; part < PARTS; part += THREADS) sizes[(u64)part * gridDim.x + blockIdx.x] = own[part];
}

struct __align__(2 * sizeof(Code)) Placed {
  Code code, place;
};

extern "C" __global__ void deal_parts(Table table, u32 count, const u64* starts, Placed* dealt) {
  __shared__ u32 next[PARTS];
  for (u32 part = threadIdx.x; part < PARTS; part += THREADS) next[part] = starts[(u64)part * gridDim.x + blockIdx.x];
  __syncthreads();
  each_in_tile(table, count, [&](u32 part, Code code, u32 place) { dealt[atomicAdd(&next[part], 1u)] = {code, place}; });
}

// Inserts `count` codes from place `first` on, in their order or as they were `dealt`. Lists those that have a leader already.
extern "C" __global__ void insert(Table table, u32 first, u32 count, const Placed* dealt, u64* repeats, u32* repeated) {
  u32 leader = NONE, place = 0;
  if (thread_index() < count) {
    const u32 at = first + thread_index();
    const Placed own = dealt ? dealt[at] : Placed{table.codes[at], at};
    place = own.place;
    leader = table.insert(table.hash(own.code), place);
  }
  const u32 mask = __ballot_sync(WARP, leader != NONE);
  if (!mask) return;
  const u32 start = __shfl_sync(WARP, threadIdx.x % 32 == 0 ? atomicAdd(repeated, (u32)__popc(mask)) : 0, 0);
  if (leader != NONE) repeats[start + lanes_before(mask)] = (u64)leader << 32 | place;
}

// A thread's leaders in its block's tile. Each warp takes one run of it, so its reads are whole lines even from the host.
__device__ __forceinline__ u64 find_in_tile(const Table& table, const Code* codes, u32 count, u32 (&leaders)[EACH]) {
  const u64 first = (u64)blockIdx.x * PROBE_TILE + threadIdx.x / 32 * 32 * EACH + threadIdx.x % 32;
  Code own[EACH];
#pragma unroll
  for (u32 i = 0; i < EACH; i++) own[i] = first + 32 * i < count ? codes[first + 32 * i] : 0;
#pragma unroll
  for (u32 i = 0; i < EACH; i++) leaders[i] = first + 32 * i < count ? table.find(own[i]) : NONE;
  return first;
}

// Writes each tile's matches, in order, to the front of its own stretch of `rows` and `leaders`. With the result cache
// they are gathered in shared memory first, and leave it coalesced.
extern "C" __global__ void __launch_bounds__(THREADS)
    probe(Table table, const Code* codes, u32 count, u32 first_row, u32* rows, u32* leaders, u32* matches) {
  __shared__ u32 cache[2][RESULT_CACHE ? PROBE_TILE : 1], warp_matches[THREADS / 32];
  u32 found[EACH], masks[EACH], own = 0, at = 0, all = 0;
  const u64 first = find_in_tile(table, codes, count, found), stretch = (u64)blockIdx.x * PROBE_TILE;
#pragma unroll
  for (u32 i = 0; i < EACH; i++) own += __popc(masks[i] = __ballot_sync(WARP, found[i] != NONE));
  if (threadIdx.x % 32 == 0) warp_matches[threadIdx.x / 32] = own;
  __syncthreads();
  for (u32 warp = 0; warp < THREADS / 32; warp++) {
    at += warp < threadIdx.x / 32 ? warp_matches[warp] : 0;
    all += warp_matches[warp];
  }
#pragma unroll
  for (u32 i = 0; i < EACH; i++) {
    if (found[i] != NONE) {
      (RESULT_CACHE ? cache[0] : rows + stretch)[at + lanes_before(masks[i])] = first_row + first + 32 * i;
      (RESULT_CACHE ? cache[1] : leaders + stretch)[at + lanes_before(masks[i])] = found[i];
    }
    at += __popc(masks[i]);
  }
  if (threadIdx.x == 0) matches[blockIdx.x] = all;
  if (!RESULT_CACHE) return;
  __syncthreads();
  for (u32 i = threadIdx.x; i < all; i += THREADS) rows[stretch + i] = cache[0][i], leaders[stretch + i] = cache[1][i];
}

// Closes the gaps between the tiles' matches.
extern "C" __global__ void close_gaps(const u32* rows, const u32* leaders, const u64* starts, u32* all_rows, u32* all_leaders) {
  const u64 stretch = (u64)blockIdx.x * PROBE_TILE, start = starts[blockIdx.x];
  for (u32 i = threadIdx.x; start + i < starts[blockIdx.x + 1]; i += THREADS) {
    all_rows[start + i] = rows[stretch + i];
    all_leaders[start + i] = leaders[stretch + i];
  }
}

// Adds to `totals` the codes that have a leader, and those leaders' sizes.
extern "C" __global__ void __launch_bounds__(THREADS) count(Table table, const Code* codes, u32 count, const u32* starts, u64* totals) {
  __shared__ u64 sums[2];
  if (threadIdx.x < 2) sums[threadIdx.x] = 0;
  __syncthreads();
  u32 found[EACH];
  find_in_tile(table, codes, count, found);
  u64 own[2] = {};
#pragma unroll
  for (u32 i = 0; i < EACH; i++) {
    if (found[i] != NONE) own[0]++, own[1] += starts ? starts[found[i] + 1] - starts[found[i]] : 1;
  }
#pragma unroll
  for (u32 i = 0; i < 2; i++) {
    for (u32 step = 16; step > 0; step /= 2) own[i] += __shfl_xor_sync(WARP, own[i], step);
    if (threadIdx.x % 32 == 0) atomicAdd(&sums[i], own[i]);
  }
  __syncthreads();
  if (threadIdx.x < 2 && sums[threadIdx.x]) atomicAdd(&totals[threadIdx.x], sums[threadIdx.x]);
}

// aggregate/fused.rs explains these.
constexpr u32 SIGNED = 1, FLOAT = 2, SUM = 0, MIN = 1;

struct Measure {
  const u64* values;
  const bool* valid;  // or null
  u32 kind, action;
  u64 word;
};

struct Ledger {
  u64* words;
  const u32* partners;
  const u32* classes;  // or null
  const bool* valid;   // or null
  const Measure* measures;
  u32 measure_count, absent, partner_count, cells, cell_words, copies;
};

__device__ __forceinline__ void add_value(u64* words, const Measure& measure, u64 bits) {
  constexpr u64 SIGN = 1ull << 63, INFINITE = 0x7ffull << 52;
  const bool negative = measure.kind != 0 && bits & SIGN, is_nan = (bits & ~SIGN) > INFINITE;
  atomicAdd(words++, 1ull);
  if (measure.action != SUM) {
    u64 key = measure.kind == SIGNED ? bits ^ SIGN : bits;
    if (measure.kind == FLOAT) key = is_nan ? ~0ull : negative ? ~bits : bits | SIGN;
    atomicMax(words, measure.action == MIN ? ~key : key);
  } else if (measure.kind != FLOAT) {
    atomicAdd(words, bits & 0xffffffffu);
    if (bits >> 32) atomicAdd(words + 1, bits >> 32 | (negative ? ~0ull << 32 : 0));
  } else if ((bits & INFINITE) == INFINITE) {
    atomicOr(words, is_nan ? 3ull : negative ? 2ull : 1ull);
  } else {
    const u32 exponent = (bits & INFINITE) >> 52, place = max(exponent, 1u) + 13;
    const u64 mantissa = (bits & ~(SIGN | INFINITE)) | (u64)(exponent > 0) << 52, low = mantissa << place % 32;
    const u64 pieces[3] = {low & 0xffffffffu, low >> 32, mantissa >> 32 >> (32 - place % 32)};
#pragma unroll
    for (u32 i = 0; i < 3; i++) {
      if (pieces[i]) atomicAdd(words + 1 + place / 32 + i, negative ? 0 - pieces[i] : pieces[i]);
    }
  }
}

// Adds each row to its cell. Blocks use different copies of the cells, so that few groups do not mean long queues.
extern "C" __global__ void __launch_bounds__(THREADS) tally(Table table, const Code* codes, u32 count, Ledger ledger) {
  u32 found[EACH];
  const u64 first = find_in_tile(table, codes, count, found);
#pragma unroll
  for (u32 i = 0; i < EACH; i++) {
    const u64 row = first + 32 * i;
    if (row >= count) break;
    const u32 partner = found[i] == NONE || (ledger.valid && !ledger.valid[row]) ? ledger.absent : ledger.partners[found[i]];
    if (partner == NONE) continue;
    const u64 cell = (ledger.classes ? ledger.classes[row] : 0) * ledger.partner_count + partner;
    u64* words = ledger.words + ((u64)(blockIdx.x % ledger.copies) * ledger.cells + cell) * ledger.cell_words;
    atomicAdd(words, 1ull);
    for (const Measure* measure = ledger.measures; measure < ledger.measures + ledger.measure_count; measure++) {
      if (!measure->valid || measure->valid[row]) add_value(words + measure->word, *measure, measure->values[row]);
    }
  }
}
