#pragma once

#include "kernels/epilogue.hpp"

// Kernels that compare and choose. A boolean is one byte.

namespace tindra::kernels {

// out = scale * in where the mask's truth is `keeps`, and `filler` elsewhere. The output may be the input.
struct Masking {
  bool keeps = true;
  float filler = 0;
};
void mask_rows(ConstRows in, float scale, RowsOf<const std::uint8_t> mask, Masking masking, Rows out, Index rows,
               Index columns);

// Where the row first or last has `value`, which it must have. Here one NaN equals another.
Index find_in_row(const float* row, Index columns, float value, bool last);

}  // namespace tindra::kernels
