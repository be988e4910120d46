#include "tools/verify/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr int kMostDecimals = 17;
constexpr std::int64_t kTopClasses = 5;

// An element this much smaller than the largest is as good as zero, and an error relative to it says nothing.
constexpr double kNegligibleShare = 1e-3;

double decimal_bound(int decimal) { return 1.5 * std::pow(10.0, -decimal); }

bool holds_numbers(const Tensor& tensor) {
  return is_float(tensor.type()) || is_integer(tensor.type()) || tensor.type() == DType::kBool;
}

void count_elements(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance, Agreement& agreement) {
  if (is_container(actual.type())) {
    for (std::int64_t i = 0; i < actual.size(); ++i) {
      count_elements(actual.data<Tensor>()[i], expected.data<Tensor>()[i], tolerance, agreement);
    }
    return;
  }
  if (!holds_numbers(actual)) {
    if (tolerance.limits_elements()) agreement.outside_tolerance += measure_difference(actual, expected).unequal;
    return;
  }
  constexpr std::int64_t kBlock = 4096;
  for (std::int64_t start = 0; start < actual.size(); start += kBlock) {
    const Shape block = {std::min(kBlock, actual.size() - start)};
    const std::vector<double> got = to_doubles(actual.part(start, block));
    const std::vector<double> wanted = to_doubles(expected.part(start, block));
    for (std::size_t i = 0; i < got.size(); ++i) {
      agreement.nans += std::isnan(got[i]) ? 1 : 0;
      agreement.infinities += std::isinf(got[i]) ? 1 : 0;
      agreement.outside_tolerance += tolerance.admits(got[i], wanted[i]) ? 0 : 1;
    }
  }
}

std::vector<std::size_t> best_classes(const Tensor& row, std::int64_t k) {
  std::vector<double> scores = to_doubles(row);
  std::ranges::replace_if(scores, [](double score) { return std::isnan(score); }, -HUGE_VAL);
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](std::size_t a, std::size_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });
  order.resize(k);
  return order;
}

TopAgreement measure_top(const Tensor& actual, const Tensor& expected, std::int64_t classes) {
  TopAgreement top{.k = static_cast<int>(std::min(kTopClasses, classes)), .rows = actual.size() / classes};
  for (std::int64_t row = 0; row < top.rows; ++row) {
    const std::vector<std::size_t> got = best_classes(actual.part(row * classes, {classes}), top.k);
    const std::vector<std::size_t> wanted = best_classes(expected.part(row * classes, {classes}), top.k);
    top.first += got.front() == wanted.front() ? 1 : 0;
    for (const std::size_t index : got) top.overlap += static_cast<double>(std::ranges::count(wanted, index));
  }
  top.first /= static_cast<double>(top.rows);
  top.overlap /= static_cast<double>(top.rows * top.k);
  return top;
}

Closeness closeness_of(const Agreement& agreement) {
  const Difference& difference = agreement.difference;
  if (difference.must_be_exact) {
    const auto elements = static_cast<double>(std::max<std::int64_t>(difference.elements, 1));
    return {.top1 = (elements - static_cast<double>(difference.unequal)) / elements};
  }
  return {difference.cosine, difference.relative_l2,
          agreement.top ? std::optional(agreement.top->first) : std::nullopt};
}

}  // namespace

bool Tolerance::admits(double actual, double expected) const {
  if (!limits_elements() || actual == expected || (std::isnan(actual) && std::isnan(expected))) return true;
  if (!std::isfinite(actual) || !std::isfinite(expected)) return false;
  const double error = std::abs(actual - expected);
  if ((rtol || atol) && error > atol.value_or(0) + rtol.value_or(0) * std::abs(expected)) return false;
  return !decimal || error < decimal_bound(*decimal);
}

std::string to_string(const Tolerance& tolerance) {
  std::vector<std::string> parts;
  if (tolerance.rtol) parts.push_back(fmt::format("rtol {:g}", *tolerance.rtol));
  if (tolerance.atol) parts.push_back(fmt::format("atol {:g}", *tolerance.atol));
  if (tolerance.decimal) parts.push_back(fmt::format("{} decimals", *tolerance.decimal));
  return join(parts);
}

Agreement measure_agreement(const Tensor& actual, const Tensor& expected, std::string_view name,
                            const Tolerance& tolerance) {
  Agreement agreement{.difference = measure_difference(actual, expected)};
  const Difference& difference = agreement.difference;
  if (!difference.mismatch.empty()) return agreement;
  count_elements(actual, expected, tolerance, agreement);
  const std::int64_t classes = class_count(actual, name, tolerance.budget);
  if (classes > 0 && difference.finite > 0) agreement.top = measure_top(actual, expected, classes);
  agreement.closeness = closeness_of(agreement);
  if (difference.finite == 0) return agreement;
  const double floor = kNegligibleShare * difference.largest_expected;
  if (difference.relative.error > 0 && std::abs(difference.relative.expected) <= floor)
    agreement.difference.relative = measure_difference(actual, expected, floor).relative;
  if (difference.absolute.error == 0 || difference.unmatched() > 0) return agreement;
  for (int decimal = 0; decimal <= kMostDecimals && difference.absolute.error < decimal_bound(decimal); ++decimal) {
    agreement.decimals = decimal;
  }
  return agreement;
}

Json to_json(const Agreement& agreement) {
  Json json = to_json(agreement.difference);
  if (!agreement.difference.mismatch.empty()) return json;
  const std::optional<TopAgreement>& top = agreement.top;
  json["decimals"] = agreement.decimals ? Json(*agreement.decimals) : Json();
  json["top_k"] =
      top ? Json{{"k", top->k}, {"rows", top->rows}, {"first", top->first}, {"overlap", top->overlap}} : Json();
  json["nans"] = agreement.nans;
  json["infinities"] = agreement.infinities;
  json["outside_tolerance"] = agreement.outside_tolerance;
  return json;
}

}  // namespace tindra
