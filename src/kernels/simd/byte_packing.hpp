#pragma once

#include "kernels/simd/byte_products.hpp"

// The inner loops that make a panel of 8-bit weights.

namespace tindra::kernels {

// For each step of the depth, a word for each of `width` columns, which are whole vectors.
struct BytePanel {
  std::int8_t* data;
  Index width;
  Index steps;

  BytePanel from(Index first, Index count = 1) const { return {data + first * width * kWordBytes, width, count}; }
};

// One step's words from up to four rows of bytes; what they lack is `filler`.
void interleave_byte_rows(ConstByteRows in, Index rows, Index columns, std::uint8_t filler, BytePanel step);

// Flips these bits of every weight, and then describes each column.
struct ColumnSurvey {
  std::int32_t lowest[kMaxBytePanelWidth];
  std::int32_t highest[kMaxBytePanelWidth];
  std::int32_t sums[kMaxBytePanelWidth];
};
void flip_and_survey(BytePanel panel, std::uint8_t flip, ColumnSurvey& survey);

// Subtracts a number for each column from the first `depth` weights of it, which must still fit.
void shift_columns(BytePanel panel, Index depth, const std::int32_t* shifts);

// The first step from `first` on that starts `together` steps whose weights are unsafe in the vector that begins at
// `column`, or else the number of steps.
Index next_unsafe_step(BytePanel panel, Index column, Index first, Index together);

}  // namespace tindra::kernels
