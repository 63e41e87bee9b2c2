// The rounds of Borůvka's algorithm. Each kernel has a thread for each row.
#include "sets.cuh"
#include "spanning.cuh"

// Each row's nearest rows. The distances become weights.
struct Lists {
  const u32* others;
  double* weights;
  u32 length, absent;
};

// A row without a list takes no part.
extern "C" __global__ void find_cores(Forest forest, Lists lists, u32 min_samples, u32* parents) {
  const u64 row = thread_index(), last = (row + 1) * lists.length - 1;
  if (row >= forest.rows) return;
  forest.cores[row] = min_samples < 2 ? 0 : lists.weights[row * lists.length + min_samples - 2];
  forest.components[row] = lists.others[last] == lists.absent ? NO_ROW : row;
  forest.horizons.set(row, Edge::key_of(lists.weights[last]), lists.others[last]);
  forest.nexts.set(row, 0, row);
  forest.first_keys[row] = forest.first_rows[row] = ~0ull, forest.waits[row] = 0, parents[row] = row;
}

// This has a thread for each entry.
extern "C" __global__ void weigh_lists(Forest forest, Lists lists) {
  const u64 entry = thread_index();
  if (entry >= forest.rows * lists.length || lists.others[entry] == lists.absent) return;
  lists.weights[entry] = fmax(lists.weights[entry], fmax(forest.cores[entry / lists.length], forest.cores[lists.others[entry]]));
}

// Gives each row its first listed edge out of its component, unless it has one still, and each component the least key of those.
extern "C" __global__ void advance(Forest forest, Lists lists) {
  const u64 row = thread_index();
  if (row >= forest.rows) return;
  const u32 own = forest.components[row];
  u32 other = forest.nexts.others[row];
  if (own == NO_ROW || other == NO_ROW) return;
  u64 key = forest.nexts.keys[row];
  if (forest.components[other] == own) {
    key = ~0ull, other = NO_ROW;
#pragma unroll 4
    for (u64 entry = row * lists.length; entry < (row + 1) * lists.length; entry++) {
      const u32 listed = lists.others[entry];
      const u64 weight = Edge::key_of(lists.weights[entry]);
      if (forest.components[listed] != own && (weight < key || (weight == key && listed < other))) key = weight, other = listed;
    }
    forest.nexts.set(row, key, other);
  }
  lower(&forest.first_keys[own], key);
}

// Settles the first edge of each component among those that have its key.
extern "C" __global__ void break_ties(Forest forest) {
  const u64 row = thread_index();
  if (row >= forest.rows || forest.nexts.others[row] == NO_ROW) return;
  const u32 own = forest.components[row];
  if (own != NO_ROW && forest.nexts.keys[row] == forest.first_keys[own]) lower(&forest.first_rows[own], forest.nexts.get(row).rows);
}

// Also counts the components that wait.
extern "C" __global__ void find_doubts(Forest forest, u64* waiting) {
  const u64 row = thread_index();
  const u32 own = row < forest.rows ? forest.components[row] : NO_ROW;
  const u64 key = own == NO_ROW ? 0 : forest.first_keys[own];
  const bool in_doubt = own != NO_ROW && forest.horizons.keys[row] <= key && forest.horizons.get(row).before(forest.first(own));
  if (row < forest.rows) forest.in_doubt[row] = in_doubt;
  add_from_warp(waiting, in_doubt && !*(volatile u32*)&forest.waits[own] && !atomicExch(&forest.waits[own], 1u));
}

extern "C" __global__ void sample_components(Forest forest, u32 count, u32* sample) {
  if (thread_index() < count) sample[thread_index()] = forest.components[thread_index() * forest.rows / count];
}

// Before a search for all rows in doubt but those of one component, which goes on waiting.
extern "C" __global__ void spare(Forest forest, u32 spared) {
  const u64 row = thread_index();
  if (row >= forest.rows) return;
  if (forest.components[row] == spared) forest.in_doubt[row] = false;
  else if (forest.components[row] == row) forest.waits[row] = 0, forest.first_rows[row] = ~0ull;
}

// What a search by the nearest rows needs: the rows in doubt, and for all rows their components as words, and how far they need search.
extern "C" __global__ void list_doubts(Forest forest, u32* rows, u32* count, u64* words, double* limits) {
  const u64 row = thread_index();
  if (row >= forest.rows) return;
  words[row] = forest.components[row];
  if (!forest.in_doubt[row]) return;
  limits[row] = Edge::weight_of(forest.first_keys[forest.components[row]]);
  rows[atomicAdd(count, 1u)] = row;
}

// The `found` lists have one entry.
extern "C" __global__ void take_found(Forest forest, Lists found) {
  const u64 row = thread_index();
  if (row < forest.rows && found.others[row] != found.absent) forest.offer(row, Edge::key_of(found.weights[row]), found.others[row]);
}

// Each component that does not wait joins the one at the end of its first edge. Of two that have the same edge, the lower stays.
extern "C" __global__ void hook(Forest forest, u32* parents, u64* hooked) {
  const u64 root = thread_index();
  bool hooks = root < forest.rows && forest.components[root] == root && !forest.waits[root];
  if (hooks) {
    const u64 rows = forest.first_rows[root];
    const u32 other = forest.components[rows >> 32] ^ forest.components[(u32)rows] ^ root;
    hooks = other < root || forest.waits[other] || forest.first_rows[other] != rows;
    if (hooks) parents[root] = other;
  }
  add_from_warp(hooked, hooks);
}

extern "C" __global__ void flatten(Forest forest, u32* parents) {
  const u64 row = thread_index();
  if (row >= forest.rows || forest.components[row] == NO_ROW) return;
  const u32 before = forest.components[row], root = Sets{nullptr, parents}.root(before);
  if (root != before) forest.components[row] = root;
  if (root == row) forest.first_keys[row] = forest.first_rows[row] = ~0ull, forest.waits[row] = 0;
}

// These two have a thread for each of `count`.
extern "C" __global__ void pick_words(const u64* words, const u32* order, u32 count, u64* picked) {
  if (thread_index() < count) picked[thread_index()] = words[order[thread_index()]];
}

extern "C" __global__ void part_edges(const u64* rows, const u32* order, u32 count, u32* left, u32* right) {
  if (thread_index() >= count) return;
  const u64 both = rows[order[thread_index()]];
  left[thread_index()] = both >> 32, right[thread_index()] = both;
}
