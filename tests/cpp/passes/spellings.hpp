#pragma once

#include "support/graph_builder.hpp"

// Operators as exporters spell them out, with the knobs that make near misses of them.

namespace tindra::testing {

struct NormSpelling {
  bool centres = true;  // Otherwise an RMS norm.
  Ints mean_axes = {-1};
  Ints variance_axes = {-1};
  bool keeps_dims = true;
  float exponent = 2;  // 0 stands for x * x.
  int division = 0;    // 0: x / root, 1: x * (1 / root), 2: x * Reciprocal(root).
  bool axes_are_inputs = true;
};
ValueId spelled_norm(GraphBuilder& g, ValueId x, const NormSpelling& spelling = {});

inline constexpr int kGeluSpellings = 7;
ValueId spelled_gelu(GraphBuilder& g, ValueId x, int spelling, float error = 0);

inline constexpr int kHardSwishSpellings = 4;
ValueId spelled_hard_swish(GraphBuilder& g, ValueId x, int spelling, float error = 0);  // For opset 11 and up.

}  // namespace tindra::testing
