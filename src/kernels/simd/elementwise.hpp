#pragma once

#include <span>

#include "kernels/epilogue.hpp"

// In each of these the output may be one of the inputs.

namespace tindra::kernels {

// Prepared models store these numbers, so a change needs a new kPreparedRevision.
enum class BinaryOp : std::uint8_t { kAdd, kSub, kMul, kDiv, kMax, kMin, kPow, kPRelu };

void apply_unary(const Unary& function, ConstRows in, Rows out, Index rows, Index columns);
void apply_binary(BinaryOp op, ConstRows a, ConstRows b, Rows out, Index rows, Index columns);

// activation(in * scale + shift), with a scale and a shift for each column. The shift may be null.
void scale_and_shift(ConstRows in, const float* scale, const float* shift, const Unary& activation, Rows out,
                     Index rows, Index columns);

// out = the sum of weights[i] * sources[i], over `count` floats.
void weighted_sum(std::span<const float* const> sources, const float* weights, float* out, Index count);

// The same with their maximum, which is NaN if any is.
void weighted_maximum(std::span<const float* const> sources, const float* weights, float* out, Index count);

}  // namespace tindra::kernels
