#include "tools/verify/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/difference.hpp"

namespace tindra {
namespace {

constexpr double kInfinitelyFar = std::numeric_limits<double>::infinity();

// Nearly every comparison is of this kind, and a large model has billions of elements to compare. Absent unless the
// sums are ordinary numbers.
template <class Expected>
std::optional<double> distance_of_floats(std::span<const float> actual, std::span<const Expected> expected) {
  double errors = 0;
  double squares = 0;
  double largest_error = 0;
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double wanted = expected[i];
    const double error = actual[i] - wanted;
    errors += error * error;
    squares += wanted * wanted;
    largest_error = std::max(largest_error, error * error);
    largest = std::max(largest, wanted * wanted);
  }
  if (!std::isfinite(errors) || !std::isnormal(squares)) return std::nullopt;
  return std::sqrt(std::max(errors / squares, largest_error / (16 * largest)));
}

}  // namespace

double distance(const Tensor& actual, const Tensor& expected) {
  if (actual.type() == DType::kFloat32 && actual.shape() == expected.shape()) {
    std::optional<double> quick;
    if (expected.type() == DType::kFloat64)
      quick = distance_of_floats(actual.values<float>(), expected.values<double>());
    if (expected.type() == DType::kFloat32)
      quick = distance_of_floats(actual.values<float>(), expected.values<float>());
    if (quick) return *quick;
  }
  const Difference difference = measure_difference(actual, expected);
  if (!difference.mismatch.empty() || difference.nan_mismatches + difference.infinity_mismatches > 0) {
    return kInfinitelyFar;
  }
  if (!difference.must_be_exact || difference.unequal == 0) return difference.relative_l2;
  // One wrong label among large ones is no small error.
  return std::sqrt(static_cast<double>(difference.unequal) / static_cast<double>(difference.elements));
}

double step_rounding(DType type) {
  if (type == DType::kFloat16) return 0x1p-9;
  return is_float(type) && bits_of(type) <= 16 ? 0x1p-6 : 0x1p-16;
}

Tensor jittered(const Tensor& tensor, double amount, std::uint64_t seed) {
  if (!is_float(tensor.type())) return tensor;
  Tensor wide = tensor.type() == DType::kFloat64 ? tensor.clone() : convert(tensor, DType::kFloat64);
  std::uint64_t state = seed * 0x9E3779B97F4A7C15U + 1;
  for (double& value : std::span(wide.mutable_data<double>(), wide.size())) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    if (std::abs(value) < 0x1p24 && value == static_cast<double>(static_cast<std::int32_t>(value))) continue;
    value *= 1 + amount * (static_cast<double>(state >> 40U) * 0x1p-23 - 1);
  }
  return convert(wide, tensor.type());
}

}  // namespace tindra
