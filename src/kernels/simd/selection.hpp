#pragma once

#include <span>

#include "kernels/conv/window.hpp"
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

// One row of a max pool over a plane, whose windows cover the lines that start at `lines`. `places` gets the offset of
// each window's first maximum, which a NaN wins, or -1 if it is empty. Every position must fit in 32 bits, and
// `places` must have room for whole vectors.
void locate_maxima(const float* plane, std::span<const std::int32_t> lines, const Sweep& width, float* maxima,
                   std::int32_t* places);

}  // namespace tindra::kernels
