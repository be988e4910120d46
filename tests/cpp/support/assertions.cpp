#include "support/assertions.hpp"

#include <cmath>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "tindra/error.hpp"

namespace tindra::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return AssertionFailure() << "shape " << to_string(actual.shape()) << ", expected " << to_string(expected.shape());
  }
  if (!is_float(expected.type()) || !is_float(actual.type())) {
    if (actual.type() == expected.type() && to_int64s(actual) == to_int64s(expected)) return AssertionSuccess();
    return AssertionFailure() << "the " << name_of(actual.type()) << " elements differ";
  }
  const std::vector<double> got = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  double scale = 0;
  for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
    return AssertionFailure() << "element " << i << " of " << to_string(actual.shape()) << " is " << got[i]
                              << ", expected " << wanted[i];
  }
  return AssertionSuccess();
}

::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view text) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) return AssertionSuccess();
    return AssertionFailure() << "the message is: " << error.what();
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace tindra::testing
