#pragma once

#include <cstdint>
#include <string>

#include "tindra/tensor.hpp"
#include "tools/json.hpp"

namespace tindra {

// The element at which an error is largest.
struct WorstElement {
  double error = 0;
  Shape position;  // Its index along each axis. Means nothing if the error is 0.
  double actual = 0;
  double expected = 0;
};

// How far one tensor is from another. The figures cover the elements that are finite in both; the others are counted.
struct Difference {
  // Why the two cannot be set side by side, such as "shape [2, 3], expected [3, 2]". If set, nothing else is.
  std::string mismatch;

  std::int64_t elements = 0;
  std::int64_t unequal = 0;              // Exact, even for strings and 64-bit integers. NaN equals NaN here.
  std::int64_t finite = 0;               // Elements behind the figures below. With none, closeness proves nothing.
  std::int64_t nan_mismatches = 0;       // NaN in one only.
  std::int64_t infinity_mismatches = 0;  // An infinity in one, and a number or the other infinity in the other.
  WorstElement first_unmatched;          // Of those two kinds. Its error is infinite.

  WorstElement absolute;        // |actual - expected|
  WorstElement relative;        // That over |expected|, where that is above the floor.
  double relative_l2 = 0;       // ||actual - expected|| / ||expected||. Infinite if only expected is all zeros.
  double cosine = 1;            // 1 if both are all zeros, 0 if only one is.
  double largest_expected = 0;  // In magnitude.

  bool must_be_exact = false;  // Integers, booleans and strings have no rounding to excuse a difference.

  std::int64_t unmatched() const { return nan_mismatches + infinity_mismatches; }
  bool has_no_number() const { return elements > 0 && finite == 0 && !must_be_exact; }

  // For the whole tensor, which is infinitely far off if its shape or a non-finite element does not match.
  double overall_error() const;
  const WorstElement& worst_element() const { return unmatched() > 0 ? first_unmatched : absolute; }

  // Whether the shapes and the non-finite elements match, and the relative L2 error is within `tolerance`.
  bool is_within(double tolerance) const;
};

// The types may differ if both are real numbers, as when float32 is held against float64. A complex element counts as
// two, along a further axis. Sequences are compared as a whole, with the item's index leading each position.
Difference measure_difference(const Tensor& actual, const Tensor& expected, double relative_floor = 0);

std::string to_string(const Difference& difference);  // One line.

// Its figures are for the whole tensor: null if an element is unmatched, or if all are NaN or infinite.
Json to_json(const Difference& difference);

}  // namespace tindra
