#pragma once

#include <span>

#include "kernels/epilogue.hpp"

// Kernels that look at a whole row or column before they write. The output may be the input.

namespace tindra::kernels {

void softmax_rows(ConstRows in, Rows out, Index rows, Index columns);
void log_softmax_rows(ConstRows in, Rows out, Index rows, Index columns);

// softmax(in * scale + the sum of up to three `biases`) along each row, once that is multiplied by its entry of
// `factors`. A row's numerators add up to less than 1, so a sum that they weigh cannot overflow. A row that has no
// softmax, as one with a NaN or with nothing but minus infinity, gets a factor that is not finite.
void softmax_numerators(ConstRows in, float scale, std::span<const ConstRows> biases, Rows out, float* factors,
                        Index rows, Index columns);

struct RowNorm {
  bool centre = true;  // False for an RMS norm.
  float epsilon = 0;
  const float* scale = nullptr;  // One for each column, or null.
  const float* shift = nullptr;
};
void normalize_rows(const RowNorm& norm, ConstRows in, Rows out, Index rows, Index columns);

enum class Reduction : std::uint8_t { kSum, kSumOfSquares, kSumOfMagnitudes, kMax, kMin };

// One result for each row or for each column, times `scale`. What is reduced must not be empty.
void reduce_rows(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns);
void reduce_columns(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns);

// Each row of `out` is the sum of those of `in` up to it, added as doubles. It suits rows of a vector or two.
void accumulate_columns(ConstRows in, Rows out, Index rows, Index columns);

// out[i] = the dot product of row i with `vector`.
void dot_rows(ConstRows in, const float* vector, float* out, Index rows, Index columns);

}  // namespace tindra::kernels
