#pragma once

#include <optional>

#include "ops/ml/decision.hpp"

namespace tindra {

// What a support vector machine makes of a row x and one of its vectors v.
struct SvmKernel {
  enum class Kind : std::uint8_t {
    kLinear,      // x.v
    kPolynomial,  // (gamma x.v + offset) ^ degree
    kRadial,      // exp(-gamma |x - v|^2)
    kSigmoid,     // tanh(gamma x.v + offset)
  };

  Kind kind = Kind::kLinear;
  float gamma = 0;
  float offset = 0;
  float degree = 0;
};

// A linear model or a support vector machine. Its spans point into the node's attributes.
struct VectorModel {
  static const VectorModel& of(const Node& node);

  std::span<const float> vectors;  // One after another.
  std::int64_t count = 0;
  Floats intercepts;  // One for each sum.
  Prediction prediction;

  // Without one, each sum is the product with a vector. With one, there is a sum for each pair of classes, over the
  // vectors of both. A regressor counts as two classes, of which the second has no vectors.
  std::optional<SvmKernel> kernel;
  Ints class_starts;                    // Among the vectors, and then their end.
  std::span<const float> coefficients;  // For each of the other classes in order, a row with one for each vector.

  std::int64_t features() const { return std::ssize(vectors) / count; }
};

}  // namespace tindra
