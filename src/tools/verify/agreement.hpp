#pragma once

#include <optional>
#include <string>

#include "tools/budget.hpp"
#include "tools/difference.hpp"

namespace tindra {

// With numpy's meanings. Of rtol and atol, the one that is not given is 0. An element must meet all that are given.
struct Tolerance {
  std::optional<double> rtol;  // |actual - expected| <= atol + rtol * |expected|
  std::optional<double> atol;
  std::optional<int> decimal;  // |actual - expected| < 1.5 * 10^-decimal
  Budget budget;               // For an output as a whole.

  bool limits_elements() const { return rtol || atol || decimal; }
  bool is_given() const { return limits_elements() || budget.is_given(); }
  bool admits(double actual, double expected) const;
};

std::string to_string(const Tolerance& tolerance);  // "rtol 0.001, atol 1e-05"

// How often two rows of scores rank the same classes highest.
struct TopAgreement {
  int k = 0;
  std::int64_t rows = 0;
  double first = 0;    // The share of rows with the same best class.
  double overlap = 0;  // The share of the best k that both have.
};

// All that is reported of one output against what it should be.
struct Agreement {
  Difference difference;
  std::optional<int> decimals;      // The most that `Tolerance::decimal` would admit. Absent if there is no such limit.
  std::optional<TopAgreement> top;  // For the scores of classes.
  Closeness closeness;
  std::int64_t nans = 0;  // In the actual tensor.
  std::int64_t infinities = 0;
  std::int64_t outside_tolerance = 0;  // Elements.
};

Agreement measure_agreement(const Tensor& actual, const Tensor& expected, std::string_view name,
                            const Tolerance& tolerance);

Json to_json(const Agreement& agreement);

}  // namespace tindra
