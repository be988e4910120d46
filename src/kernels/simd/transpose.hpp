#pragma once

#include "kernels/epilogue.hpp"

// These move 4-byte elements of any type. The source need not be aligned, so it may be a mapped file.

namespace tindra::kernels {

// out[column][row] = in[row][column].
void transpose(ConstRows in, Rows out, Index rows, Index columns);

// The same for single bytes, with at least 16 rows and 16 columns.
void transpose_bytes(RowsOf<const std::uint8_t> in, RowsOf<std::uint8_t> out, Index rows, Index columns);

// Copies each row, and follows it with zeros up to `padded_columns`, which is `columns` or a multiple of the lanes.
void copy_rows(ConstRows in, Rows out, Index rows, Index columns, Index padded_columns);

void fill(float value, float* out, Index count);

}  // namespace tindra::kernels
