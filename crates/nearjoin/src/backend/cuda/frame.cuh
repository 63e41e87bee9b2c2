// The frame of the working copy, over one table. space/frame.rs explains it.
#pragma once
#include "common.cuh"

struct Column {
  double centre, median;
  u64 source;
};

struct Frame {
  Table table;
  const Column* columns;
  double scale, clamp;

  __device__ real working(u32 row, u32 column) const {
    if (DOUBLE) return table.value(row, columns[column].source);
    const double value = __dmul_rn(__dsub_rn(table.value(row, columns[column].source), columns[column].centre), scale);
    return fmin(fmax(value, -clamp), clamp);
  }
};
