// The table of each left row's nearest right rows.
#pragma once
#include "reference.cuh"

struct Neighbour {
  double distance;
  u32 row;

  __device__ bool before(const Neighbour& other) const {
    return distance < other.distance || (distance == other.distance && row < other.row);
  }
};

// Neighbours that lie `step` elements apart.
struct List {
  double* distances;
  u32* rows;
  u32 step;

  __device__ Neighbour get(u64 place) const { return {distances[place * step], rows[place * step]}; }
  __device__ void set(u64 place, Neighbour neighbour) const {
    distances[place * step] = neighbour.distance;
    rows[place * step] = neighbour.row;
  }
};

struct Nearest {
  double* distances;
  u32* rows;
  u64 k;
  double eps;
  double gain, floor;  // `Scale` in space/bound.rs
  const double* limits;  // in place of `eps` for each left row, or null
  u32 first_row, absent;
  u32 given, sought;  // places that head a list, and places after them that are searched for
  u32 drops_own, padding;

  // The part of a row's list that is searched for.
  __device__ List list(u32 row) const {
    const u64 start = (row - first_row) * k + given;
    return {distances + start, rows + start, 1};
  }

  __device__ Neighbour missing() const { return {infinity(), absent}; }

  // In the kernel's units: a radius that holds every row whose reference distance is at most this.
  __device__ double radius_for(const Reference& reference, u32 row, double distance) const {
    return reference.radius(distance, row) * gain + floor;
  }
};
