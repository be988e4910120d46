#pragma once

#include "kernels/byte_grid.hpp"

// Between floats, integer sums and the bytes of a grid.

namespace tindra::kernels {

// As QuantizeLinear and DequantizeLinear, to the last bit.
void quantize_rows(ConstRows in, const ByteGrid& grid, ByteRows out, Index rows, Index columns);
void dequantize_rows(ConstByteRows in, const ByteGrid& grid, Rows out, Index rows, Index columns);

// Widens [lowest, highest] to hold the numbers among `values`.
void include_extremes(const float* values, Index count, float& lowest, float& highest);

// `sums` are int32, or with `are_floats` whole numbers in float32. Their rows have room for whole vectors, and are
// overwritten. If the result has a grid, the scales and the bias must be finite even when divided by its scale.
void finish_sums(const SumsEpilogue& epilogue, Rows sums, bool are_floats, Index rows, Index columns);

}  // namespace tindra::kernels
