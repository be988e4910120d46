#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tools/quantize/moments.hpp"

namespace tindra::quantizing {

// How the error of rounding one weight of a column is made up for by those that are rounded after it, so that the
// layer's result changes least on inputs like calibration's. This is GPTQ's method, in the form that needs no inverse.
struct Feedback {
  std::vector<std::int64_t> order;  // Places along the depth, in the order of rounding.

  // Row i of a triangle: the shares of the errors of the i earlier weights that weight i takes on. Empty if none does.
  std::vector<float> shares;

  const float* shares_of(std::size_t i) const { return shares.data() + i * (i - 1) / 2; }
};

Feedback no_feedback(std::int64_t first, std::int64_t size);

// For inputs that are divided by `divisors`, one for each channel of the depth, unless that is empty.
Feedback feedback_of(const Correlations::Span& span, std::int64_t rows, std::span<const float> divisors);

}  // namespace tindra::quantizing
