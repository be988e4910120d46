#include "tools/quantize/accuracy.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/difference.hpp"

namespace tindra::quantizing {
namespace {

constexpr double kStandardErrors = 3;

double ratio_of_squares(double error, double expected) {
  return error == 0 ? 0 : expected > 0 ? error / expected : HUGE_VAL;
}

}  // namespace

void AccuracyMeter::Sums::include(const Sums& other) {
  for (double Sums::* const sum : {&Sums::actual, &Sums::expected, &Sums::error, &Sums::centred_expected,
                                   &Sums::centred_error, &Sums::rows, &Sums::agreeing_rows})
    this->*sum += other.*sum;
}

double AccuracyMeter::Sums::cosine() const {
  if (error == 0 || actual == 0 || expected == 0 || std::isinf(error)) return error == 0 ? 1 : 0;
  return std::clamp((actual + expected - error) / (2 * std::sqrt(actual * expected)), -1.0, 1.0);
}

double AccuracyMeter::Sums::squared_error() const { return ratio_of_squares(error, expected); }

void AccuracyMeter::Spread::add(double figure) {
  if (!std::isfinite(figure)) return;
  ++count;
  sum += figure;
  squares += figure * figure;
}

double AccuracyMeter::Spread::margin() const {
  if (count < 2) return 0;
  return kStandardErrors * std::sqrt(std::max(squares - sum * sum / count, 0.0) / (count - 1) / count);
}

AccuracyMeter::Sums AccuracyMeter::sums_of_row(std::span<const float> actual, std::span<const float> expected) {
  Sums sums{.rows = 1};
  double expected_sum = 0;
  double error_sum = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (!std::isfinite(a - e)) {
      if (a != e && !(std::isnan(a) && std::isnan(e))) sums.error = HUGE_VAL;
      continue;
    }
    sums.actual += a * a;
    sums.expected += e * e;
    sums.error += (a - e) * (a - e);
    expected_sum += e;
    error_sum += a - e;
  }
  const auto count = static_cast<double>(actual.size());
  sums.centred_expected = std::max(sums.expected - expected_sum * expected_sum / count, 0.0);
  sums.centred_error = std::max(sums.error - error_sum * error_sum / count, 0.0);
  const auto best = [](std::span<const float> scores) { return std::ranges::max_element(scores) - scores.begin(); };
  sums.agreeing_rows = std::isfinite(sums.error) && best(actual) == best(expected) ? 1 : 0;
  return sums;
}

AccuracyMeter::Sums AccuracyMeter::sums_of(const Tensor& actual, const Tensor& expected) {
  const bool are_reals = is_float(expected.type());
  const std::int64_t classes = class_count(expected, name_, budget_);
  has_reals_ = has_reals_ || are_reals;
  has_classes_ = has_classes_ || !are_reals || classes > 0;
  if (actual.shape() != expected.shape()) return {.error = HUGE_VAL, .centred_error = HUGE_VAL, .rows = 1};
  if (!are_reals) {
    const Difference difference = measure_difference(actual, expected);
    return {.rows = static_cast<double>(difference.elements),
            .agreeing_rows = static_cast<double>(difference.elements - difference.unequal)};
  }
  const Tensor got = convert(actual, DType::kFloat32);
  const Tensor wanted = convert(expected, DType::kFloat32);
  const std::int64_t row = classes > 0 ? classes : expected.size();
  Sums sums;
  for (std::int64_t start = 0; start < expected.size(); start += row)
    sums.include(sums_of_row(got.values<float>().subspan(start, row), wanted.values<float>().subspan(start, row)));
  return sums;
}

void AccuracyMeter::add(const Tensor& actual, const Tensor& expected) {
  const Sums sums = sums_of(actual, expected);
  total_.include(sums);
  cosines_.add(sums.cosine());
  squared_errors_.add(sums.squared_error());
  agreements_.add(sums.top1());
}

OutputAccuracy AccuracyMeter::result() const {
  OutputAccuracy result{.name = name_};
  if (has_reals_) {
    result.measured = {total_.cosine(), std::sqrt(total_.squared_error())};
    result.assured = {total_.cosine() - cosines_.margin(),
                      std::sqrt(total_.squared_error() + squared_errors_.margin())};
  }
  if (has_classes_) {
    result.measured.top1 = total_.top1();
    result.assured.top1 = std::max(total_.top1() - agreements_.margin(), 0.0);
    result.rows = static_cast<std::int64_t>(total_.rows);
  }
  return result;
}

double AccuracyMeter::damage() const {
  if (!has_reals_) return budget_.min_top1 ? 1 - total_.top1() : 0;
  if (has_classes_ && budget_.min_top1) return ratio_of_squares(total_.centred_error, total_.centred_expected);
  return total_.squared_error();
}

}  // namespace tindra::quantizing
