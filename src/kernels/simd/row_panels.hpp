#pragma once

#include "kernels/epilogue.hpp"

namespace tindra::kernels {

inline constexpr Index kMostRowPanels = 4;

// What one row of A holds at some steps of the depth.
struct RowFactors {
  const float* values;
  Index count;
  const std::int32_t* steps = nullptr;  // Null if it has all.
};

// Packed panels that follow one another. There is only one if it is narrower than a whole panel.
struct RowPanels {
  const float* data;
  Index count;
  Index depth;
  Index width;
};

// Adds their product to `sums`, which has room for whole vectors.
void add_row_product(const RowFactors& row, const RowPanels& panels, float* sums);

}  // namespace tindra::kernels
