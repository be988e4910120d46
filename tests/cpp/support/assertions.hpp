#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "tindra/tensor.hpp"

namespace tindra::testing {

// Shapes must be equal. Each element must be within `tolerance` times the largest finite expected magnitude, and
// infinities and NaNs must match. Integers must be equal.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

// Whether `action` throws a tindra::Error whose message contains `text`.
::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view text);

}  // namespace tindra::testing
