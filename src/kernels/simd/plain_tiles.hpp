#pragma once

#include "kernels/isa.hpp"
#include "tindra/tensor.hpp"

namespace tindra::kernels {

// A few rows of A times a panel of B, with no epilogue. Steps and pitches count elements.
struct PlainTile {
  Index rows;
  Index columns;
  Index depth;
  const void* a;
  Index a_row_step;
  Index a_depth_step;
  const void* panel;  // [depth][PlainTileKernel::columns]
  void* c;
  Index c_pitch;
  bool adds;  // To what C holds.
};

struct PlainTileKernel {
  void (*multiply)(const PlainTile& tile);
  Index rows;  // At most.
  Index columns;
};

// For float32, float64, and integers of 32 or 64 bits, which wrap around.
PlainTileKernel plain_tile_kernel(DType type);

}  // namespace tindra::kernels
