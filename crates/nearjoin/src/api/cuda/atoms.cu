// The images of atoms, and the entries that their join gives, as in algorithms/neighbor_list. An entry has the host's bits.
#include "common.cuh"

constexpr u32 NO_CELL = ~0u;

struct Vector {
  double x[3];

  __device__ __forceinline__ double dot(const Vector& other) const {
    return __dadd_rn(__dadd_rn(__dmul_rn(x[0], other.x[0]), __dmul_rn(x[1], other.x[1])), __dmul_rn(x[2], other.x[2]));
  }

  // Adds the rows in order.
  __device__ __forceinline__ Vector times(const Vector (&rows)[3]) const {
    auto column = [&](u32 c) { return dot({rows[0].x[c], rows[1].x[c], rows[2].x[c]}); };
    return {column(0), column(1), column(2)};
  }

  __device__ __forceinline__ Vector plus(const Vector& other, double sign = 1) const {
    return {__dadd_rn(x[0], sign * other.x[0]), __dadd_rn(x[1], sign * other.x[1]), __dadd_rn(x[2], sign * other.x[2])};
  }

  __device__ __forceinline__ Vector magnitudes() const { return {fabs(x[0]), fabs(x[1]), fabs(x[2])}; }
  __device__ __forceinline__ double norm() const { return __dsqrt_rn(dot(*this)); }
};

struct Shift {
  int x[3];

  __device__ __forceinline__ Vector vector() const { return {(double)x[0], (double)x[1], (double)x[2]}; }
  __device__ __forceinline__ bool before(const Shift& other) const {
    return x[0] != other.x[0] ? x[0] < other.x[0] : x[1] != other.x[1] ? x[1] < other.x[1] : x[2] < other.x[2];
  }
};

struct __align__(16) Image {
  Shift shift;
  u32 atom;
};

// lattice.rs explains it.
struct Lattice {
  Vector vectors[3], steps[3], reciprocals[3], spans;

  __device__ __forceinline__ Vector offset(const Shift& shift) const { return shift.vector().times(vectors); }

  // The least and the most reduced steps of the images of a position that is at home.
  __device__ __forceinline__ int2 range(const Vector& position, u32 axis, double slack) const {
    const double place = position.dot(reciprocals[axis]), width = reciprocals[axis].norm();
    const double margin = spans.x[axis] * 1.000001 + 4 * slack * width + 1e-6;
    return width == 0 ? int2{} : make_int2(ceil(-margin - place), floor(1 + margin - place));
  }
};

struct Atoms {
  Table positions;
  const Lattice* lattices;
  const u32* numbers;  // of each one's cell, or null if there is one
  Shift* homes;
  Vector* moved;
  double* slacks;  // the largest in each cell
  u64 count;

  __device__ __forceinline__ u32 cell(u32 row) const { return numbers ? numbers[row] : 0; }
  __device__ __forceinline__ Vector position(u32 row) const { return {positions.value(row, 0), positions.value(row, 1), positions.value(row, 2)}; }
};

__device__ __forceinline__ void raise(u64* slot, u64 value) {
  if (value > *(volatile u64*)slot) atomicMax(slot, value);
}

// `outcome` gets the largest slack, and the complement of the first row that has no home.
extern "C" __global__ void place_atoms(Atoms atoms, u64* outcome) {
  const u64 row = thread_index();
  if (row >= atoms.count) return;
  atoms.moved[row] = {};
  if (atoms.cell(row) == NO_CELL) return;
  const Lattice& lattice = atoms.lattices[atoms.cell(row)];
  const Vector position = atoms.position(row);
  Vector counts, reach, steps[3], vectors[3];
#pragma unroll
  for (u32 axis = 0; axis < 3; axis++) {
    counts.x[axis] = -floor(position.dot(lattice.reciprocals[axis]));
    reach.x[axis] = fabs(counts.x[axis]) + lattice.spans.x[axis] + 4;
    steps[axis] = lattice.steps[axis].magnitudes(), vectors[axis] = lattice.vectors[axis].magnitudes();
  }
  const Vector most = reach.times(steps), far = most.times(vectors), home = counts.times(lattice.steps);
  double slack = 0;
  for (u32 c = 0; c < 3; c++) slack += far.x[c] > 0 ? far.x[c] + fabs(position.x[c]) : 0;
  slack /= 1ull << 44;
  for (u32 axis = 0; axis < 3; axis++) {
    if (!(most.x[axis] < 1 << 30 && slack * lattice.reciprocals[axis].norm() < 0.1)) return raise(outcome + 1, ~row);
  }
  atoms.homes[row] = {(int)home.x[0], (int)home.x[1], (int)home.x[2]};
  atoms.moved[row] = position.plus(home.times(lattice.vectors));
  // Coarse values spare most threads the atomic.
  const u64 bits = slack > 0 ? __double_as_longlong(slack) | ((1ull << 50) - 1) : 0;
  raise((u64*)atoms.slacks + atoms.cell(row), bits), raise(outcome, bits);
}

// Without `images`, it only fills `counts`. `groups` may be null.
extern "C" __global__ void list_images(Atoms atoms, const u64* outcome, u32* counts, const u64* starts, Image* images, Vector* positions,
                                       const u32* groups, u32* image_groups) {
  const u64 row = thread_index();
  if (row >= atoms.count) return;
  counts[row] = 0;
  if (atoms.cell(row) == NO_CELL || outcome[1]) return;
  const Lattice& lattice = atoms.lattices[atoms.cell(row)];
  auto range = [&](u32 axis) { return lattice.range(atoms.moved[row], axis, atoms.slacks[atoms.cell(row)]); };
  const int2 as = range(0), bs = range(1), cs = range(2);
  const u32 count = counts[row] = (as.y - as.x + 1) * (bs.y - bs.x + 1) * (cs.y - cs.x + 1);
  if (!images) return;

  Image *own = images + starts[row], *next = own;
  const Shift home = atoms.homes[row];
  for (int a = as.x; a <= as.y; a++) {
    for (int b = bs.x; b <= bs.y; b++) {
      for (int c = cs.x; c <= cs.y; c++) {
        const Vector step = Shift{a, b, c}.vector().times(lattice.steps);
        *next++ = {{home.x[0] + (int)step.x[0], home.x[1] + (int)step.x[1], home.x[2] + (int)step.x[2]}, (u32)row};
      }
    }
  }
  // Shell's sort. Unless the cell was reduced, they are in order already.
  for (u32 gap = count; gap > 1;) {
    gap = gap < 12 ? 1 : gap / 9 * 4 | 1;
    for (u32 i = gap; i < count; i++) {
      const Image image = own[i];
      u32 place = i;
      for (; place >= gap && image.shift.before(own[place - gap].shift); place -= gap) own[place] = own[place - gap];
      if (place != i) own[place] = image;
    }
  }
  const Vector position = atoms.position(row);
  for (u32 i = 0; i < count; i++) {
    positions[starts[row] + i] = position.plus(lattice.offset(own[i].shift));
    if (groups) image_groups[starts[row] + i] = groups[row];
  }
}

// The sorted images of so many atoms from `first` on.
struct Lists {
  const Image* images;
  const u32* entries;
  const u64* offsets;
  double eps;
  u32 first, count, half, padding;
};

struct Entries {
  u32 *left, *right;
  Shift* shifts;
  double* distance;
  Vector* vectors;
};

// Sixteen threads serve each atom. Without `starts`, they only count its entries.
extern "C" __global__ void expand(Atoms atoms, Lists lists, u32* counts, const u64* starts, Entries entries) {
  const u32 list = min(thread_index() / 16, (u64)lists.count - 1), row = lists.first + list, lane = threadIdx.x % 16;
  const u64 end = thread_index() / 16 < lists.count ? lists.offsets[list + 1] : 0;
  const Vector position = atoms.position(row);
  u64 next = starts ? starts[list] : 0;
  for (u64 at = lists.offsets[list] + lane; __any_sync(WARP, at < end); at += 16) {
    Image image;
    Vector vector;
    double distance;
    bool is_kept = at < end;
    if (is_kept) {
      image = lists.images[lists.entries[at]];
      for (u32 c = 0; c < 3; c++) image.shift.x[c] -= atoms.homes[row].x[c];
      vector = atoms.position(image.atom).plus(position, -1).plus(atoms.lattices[atoms.cell(row)].offset(image.shift));
      distance = vector.norm();
      const bool is_later = image.atom == row ? Shift{}.before(image.shift) : image.atom > row;
      const bool is_earlier = image.atom == row ? image.shift.before(Shift{}) : image.atom < row;
      is_kept = distance <= lists.eps && (is_later || (is_earlier && !lists.half));
    }
    const u32 kept = __ballot_sync(WARP, is_kept) >> (lane_index() & 16) & 0xffff;
    if (starts && is_kept) {
      const u64 place = next + __popc(kept & ((1u << lane) - 1));
      entries.left[place] = row, entries.right[place] = image.atom, entries.shifts[place] = image.shift;
      entries.distance[place] = distance, entries.vectors[place] = vector;
    }
    next += __popc(kept);
  }
  if (!starts && lane == 0 && thread_index() / 16 < lists.count) counts[list] = next;
}
