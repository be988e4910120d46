#pragma once

#include <cstdint>

#include "tindra/tensor.hpp"

// How far apart two tensors are, and how far rounding may put them.

namespace tindra {

// The relative L2 error or, if that is more, a quarter of the largest error over the largest value, so that one wrong
// element among millions still counts. Infinite if shapes, NaNs or infinities do not match. It is 0 if either is
// float16 and no error exceeds that type's smallest number.
double distance(const Tensor& actual, const Tensor& expected);

// The relative error that one well-conditioned step may have in this type: for float32, 256 roundings. It is that
// many because sums are long and Winograd's transforms amplify. Types without rounding get float32's.
double step_rounding(DType type);

// One step may be as bad as step_rounding(), but not every step of a model.
inline constexpr double kShareForEveryStep = 0.25;

// In 16 bits or fewer, the noise and the true rounding come to about the same size, and either may be the larger.
inline constexpr double kSpreadOfCoarseNoise = 2;

// An output of a few elements, or a value near a tie, may need this many draws of noise to move as rounding moved it.
inline constexpr int kDrawsOfCoarseNoise = 8;

// Numbers from -1 to 1, the same on every platform.
class NoiseSource {
 public:
  explicit NoiseSource(std::uint64_t seed) : state_(seed * 0x9E3779B97F4A7C15U + 1) {}

  double next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<double>(state_ >> 40U) * 0x1p-23 - 1;
  }

 private:
  std::uint64_t state_;
};

// Arithmetic on masks and counts is exact.
enum class WholeNumbers : std::uint8_t { kStay, kMove };

// A copy with each element moved at random by up to `amount` of itself. What this does to a result is what rounding
// could do to it.
Tensor jittered(const Tensor& tensor, double amount, std::uint64_t seed, WholeNumbers whole_numbers);

// Below its normal range float16 has even steps, so rounding is no longer relative. This moves such elements by one.
Tensor with_subnormals_moved(const Tensor& tensor, std::uint64_t seed);

}  // namespace tindra
