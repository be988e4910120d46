#include "tools/difference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

// Sums of products, kept relative to the largest magnitude so far, since squares of float64 overflow and underflow.
class ScaledSums {
 public:
  void add(double actual, double expected) {
    const double magnitude = std::max(std::abs(actual), std::abs(expected));
    if (magnitude == 0) return;
    if (magnitude > scale_) {
      const double shrink = (scale_ / magnitude) * (scale_ / magnitude);
      for (double* sum : {&actual_, &expected_, &error_, &product_}) *sum *= shrink;
      scale_ = magnitude;
    }
    actual /= scale_;
    expected /= scale_;
    actual_ += actual * actual;
    expected_ += expected * expected;
    error_ += (actual - expected) * (actual - expected);
    product_ += actual * expected;
  }

  double relative_l2() const {
    if (error_ == 0) return 0;
    return expected_ == 0 ? std::numeric_limits<double>::infinity() : std::sqrt(error_ / expected_);
  }

  double cosine() const {
    if (actual_ == 0 || expected_ == 0) return actual_ == expected_ ? 1 : 0;
    return std::clamp(product_ / std::sqrt(actual_ * expected_), -1.0, 1.0);
  }

 private:
  double scale_ = 0;
  double actual_ = 0;
  double expected_ = 0;
  double error_ = 0;
  double product_ = 0;
};

bool is_real_number(DType type) { return is_float(type) || is_integer(type) || type == DType::kBool; }

Tensor complex_as_pairs(const Tensor& tensor) {
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::borrow(tensor.type() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, shape, tensor.raw());
}

class DifferenceMeter {
 public:
  explicit DifferenceMeter(double relative_floor) : relative_floor_(relative_floor) {}

  void add(const Tensor& actual, const Tensor& expected) {
    const DType type = expected.type();
    if (kind_of(actual.type()) != kind_of(type) && !(is_real_number(actual.type()) && is_real_number(type))) {
      result_.mismatch = fmt::format("type {}, expected {}", name_of(actual.type()), name_of(type));
    } else if (actual.shape() != expected.shape()) {
      result_.mismatch = fmt::format("shape {}, expected {}", to_string(actual.shape()), to_string(expected.shape()));
    } else if (type == DType::kMap && actual.type() == type) {
      add_entries(entries_of(actual), entries_of(expected));
    } else if (is_container(type)) {
      add_items(actual, expected);
    } else if (type == DType::kString) {
      add_strings(actual, expected);
    } else if (kind_of(type) == TypeKind::kComplex) {
      add_numbers(complex_as_pairs(actual), complex_as_pairs(expected));
    } else {
      add_numbers(actual, expected);
    }
  }

  Difference finish() {
    if (!result_.mismatch.empty()) return {.mismatch = result_.mismatch};
    result_.relative_l2 = sums_.relative_l2();
    result_.cosine = sums_.cosine();
    return result_;
  }

 private:
  // Keys are no part of the error, which is that of the values.
  void add_entries(const MapEntries& actual, const MapEntries& expected) {
    const Difference keys = measure_difference(actual.keys, expected.keys);
    if (keys.mismatch.empty() && keys.unequal == 0) return add(actual.values, expected.values);
    result_.mismatch = "a map with other keys, or with its keys in another order";
  }

  void add_items(const Tensor& actual, const Tensor& expected) {
    for (std::int64_t i = 0; i < expected.size() && result_.mismatch.empty(); ++i) {
      item_path_.push_back(i);
      add(actual.data<Tensor>()[i], expected.data<Tensor>()[i]);
      item_path_.pop_back();
      if (!result_.mismatch.empty()) result_.mismatch = fmt::format("item {}: {}", i, result_.mismatch);
    }
  }

  void add_strings(const Tensor& actual, const Tensor& expected) {
    result_.must_be_exact = true;
    result_.elements += expected.size();
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      if (actual.data<std::string>()[i] != expected.data<std::string>()[i]) ++result_.unequal;
    }
  }

  void add_numbers(const Tensor& actual, const Tensor& expected) {
    const bool are_integers = !is_float(actual.type()) && !is_float(expected.type());
    result_.must_be_exact |= are_integers;
    result_.elements += expected.size();
    std::int64_t absolute_at = -1;
    std::int64_t relative_at = -1;
    // In blocks, so that a huge output is not widened all at once.
    constexpr std::int64_t kBlock = 512;
    std::array<std::array<double, kBlock>, 2> reals{};
    std::array<std::array<std::int64_t, kBlock>, 2> integers{};
    for (std::int64_t start = 0; start < expected.size(); start += kBlock) {
      const std::int64_t count = std::min(kBlock, expected.size() - start);
      const auto load = [&](const Tensor& tensor, std::size_t side) {
        const std::byte* source = tensor.bytes().data() + start * size_of(tensor.type());
        widen(tensor.type(), source, count, reals[side].data());
        if (are_integers) widen(tensor.type(), source, count, integers[side].data());
      };
      load(actual, 0);
      load(expected, 1);
      for (std::int64_t i = 0; i < count; ++i) {
        const double a = reals[0][i];
        const double e = reals[1][i];
        if (!std::isfinite(a) || !std::isfinite(e)) {
          if (add_non_finite(a, e) && result_.unmatched() == 1)
            result_.first_unmatched = {HUGE_VAL, position_of(start + i, expected.shape()), a, e};
          continue;
        }
        ++result_.finite;
        sums_.add(a, e);
        result_.largest_expected = std::max(result_.largest_expected, std::abs(e));
        if (a == e && integers[0][i] == integers[1][i]) continue;
        ++result_.unequal;
        const double error = std::abs(a - e);
        if (raise(result_.absolute, error, a, e)) absolute_at = start + i;
        if (std::abs(e) > relative_floor_ && raise(result_.relative, error / std::abs(e), a, e))
          relative_at = start + i;
      }
    }
    if (absolute_at >= 0) result_.absolute.position = position_of(absolute_at, expected.shape());
    if (relative_at >= 0) result_.relative.position = position_of(relative_at, expected.shape());
  }

  // Returns whether they are unmatched.
  bool add_non_finite(double actual, double expected) {
    if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return false;
    ++result_.unequal;
    ++(std::isnan(actual) || std::isnan(expected) ? result_.nan_mismatches : result_.infinity_mismatches);
    return true;
  }

  static bool raise(WorstElement& worst, double error, double actual, double expected) {
    if (error <= worst.error) return false;
    worst = {error, {}, actual, expected};
    return true;
  }

  Shape position_of(std::int64_t index, const Shape& shape) const {
    Shape position = item_path_;
    for (const std::int64_t stride : row_major_strides(shape)) {
      position.push_back(index / stride);
      index %= stride;
    }
    return position;
  }

  double relative_floor_;
  Difference result_;
  ScaledSums sums_;
  Shape item_path_;
};

Json worst_element_json(const WorstElement& worst) {
  if (worst.error == 0) return {{"error", 0.0}, {"position", nullptr}, {"actual", nullptr}, {"expected", nullptr}};
  return {{"error", worst.error}, {"position", worst.position}, {"actual", worst.actual}, {"expected", worst.expected}};
}

}  // namespace

double Difference::overall_error() const { return !mismatch.empty() || unmatched() > 0 ? HUGE_VAL : relative_l2; }

bool Difference::is_within(double tolerance) const {
  if (!mismatch.empty() || unmatched() > 0) return false;
  return must_be_exact ? unequal == 0 : relative_l2 <= tolerance;
}

Difference measure_difference(const Tensor& actual, const Tensor& expected, double relative_floor) {
  DifferenceMeter meter(relative_floor);
  meter.add(actual, expected);
  return meter.finish();
}

std::string to_string(const Difference& difference) {
  if (!difference.mismatch.empty()) return difference.mismatch;
  if (difference.unequal == 0) return "identical";
  std::string text = fmt::format("{} of {} elements differ", difference.unequal, difference.elements);
  if (difference.absolute.error > 0) {
    text += fmt::format(", relative L2 {:.2g}, largest error {:.2g} at {}", difference.relative_l2,
                        difference.absolute.error, to_string(difference.absolute.position));
  }
  if (difference.nan_mismatches > 0) text += fmt::format(", {} NaN in one only", difference.nan_mismatches);
  if (difference.infinity_mismatches > 0)
    text += fmt::format(", {} unmatched infinite", difference.infinity_mismatches);
  return text;
}

Json to_json(const Difference& difference) {
  if (!difference.mismatch.empty()) return {{"mismatch", difference.mismatch}};
  const bool has_figures = difference.unmatched() == 0 && !difference.has_no_number();
  const auto worst = [&](const WorstElement& among_finite) {
    Json json = worst_element_json(difference.unmatched() > 0 ? difference.first_unmatched : among_finite);
    if (!has_figures) json["error"] = nullptr;
    return json;
  };
  return {{"mismatch", nullptr},
          {"elements", difference.elements},
          {"unequal", difference.unequal},
          {"finite", difference.finite},
          {"nan_mismatches", difference.nan_mismatches},
          {"infinity_mismatches", difference.infinity_mismatches},
          {"max_absolute", worst(difference.absolute)},
          {"max_relative", worst(difference.relative)},
          {"relative_l2", has_figures ? Json(difference.relative_l2) : Json()},
          {"cosine", has_figures ? Json(difference.cosine) : Json()}};
}

}  // namespace tindra
