#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tindra/tensor.hpp"
#include "tools/json.hpp"

namespace tindra {

// How close an output is to another, as a whole. A figure that means nothing for the output is absent.
struct Closeness {
  std::optional<double> cosine;
  std::optional<double> error;  // Relative L2.
  std::optional<double> top1;   // The share of rows with the same best class, or of labels that are equal.
};

// How far each output may be from the original's. It must meet all the limits that are given and that apply to it.
struct Budget {
  std::optional<double> min_cosine;
  std::optional<double> min_top1;
  std::optional<double> max_error;

  bool is_given() const { return min_cosine || min_top1 || max_error; }
  bool applies_to(const Closeness& closeness) const;

  // "a cosine of 0.98, below 0.99", for the first limit that is missed. Empty if none is.
  std::string shortfall(const Closeness& closeness) const;
};

void require_valid(const Budget& budget);

// Throws if the budget has a limit that applies to no output. `any` has each figure that some output has.
void require_applicable(const Budget& budget, const Closeness& any);

// The worse of each figure.
Closeness worst_of(const Closeness& a, const Closeness& b);

// The length of the output's last axis if that holds the scores of classes, and otherwise 0. Hidden states have the
// same shapes, so the name decides. With three axes it must speak for scores, unless the user has asked for top-1.
std::int64_t class_count(const Tensor& output, std::string_view name, const Budget& budget);

std::string to_string(const Budget& budget);        // "cosine at least 0.99, error at most 0.1"
std::string to_string(const Closeness& closeness);  // "cosine 0.99871, error 0.051, top-1 98.4%"
Json to_json(const Budget& budget);                 // Null if it is not given.
Json to_json(const Closeness& closeness);

}  // namespace tindra
