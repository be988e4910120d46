#pragma once

#include <cstdint>

#include "tindra/tensor.hpp"

// How far apart two tensors are, and how far rounding may put them.

namespace tindra {

// The relative L2 error or, if that is more, a quarter of the largest error over the largest value, so that one wrong
// element among millions still counts. Infinite if shapes, NaNs or infinities do not match.
double distance(const Tensor& actual, const Tensor& expected);

// The relative error that one well-conditioned step may have in this type: for float32, 256 roundings. It is that
// many because sums are long and Winograd's transforms amplify. Types without rounding get float32's.
double step_rounding(DType type);

// In 16 bits or fewer, the noise and the true rounding come to about the same size, and either may be the larger.
inline constexpr double kSpreadOfCoarseNoise = 2;

// A copy with each element moved at random by up to `amount` of itself. What this does to a result is what rounding
// could do to it. Whole numbers stay, since arithmetic on masks and counts is exact.
Tensor jittered(const Tensor& tensor, double amount, std::uint64_t seed);

}  // namespace tindra
