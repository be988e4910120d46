#pragma once

#include <span>

#include "kernels/byte_grid.hpp"
#include "kernels/conv/window.hpp"

// What is done to bytes without turning them into floats.

namespace tindra::kernels {

void copy_as_unsigned(ConstByteRows in, bool is_signed, ByteRows out, Index rows, Index columns);

// The table has kByteValues entries. The output may be the input.
void look_up_bytes(const std::uint8_t* table, ConstByteRows in, ByteRows out, Index rows, Index columns);

// Output pixels `first` to `end` - 1 of one row of a max pool over channels-last pixels.
struct ByteWindowRow {
  std::span<const std::uint8_t* const> lines;  // The input rows under the window.
  Index pitch = 0;                             // Between input pixels.
  Sweep width;
  Index first = 0;
  Index end = 0;
  Index channels = 0;
  bool is_signed = false;
  ByteRows out;  // From pixel 0.
};
void max_pool_byte_row(const ByteWindowRow& row);

// For each column, the mean of what its bytes stand for.
void mean_of_byte_columns(ConstByteRows in, const ByteGrid& grid, Index rows, Index columns, float* means);

}  // namespace tindra::kernels
