#pragma once

#include <optional>

#include "ops/tensor/rules.hpp"

namespace tindra {

// Clip is min(max(x, lowest), highest). An omitted bound is infinite, or in opsets 6 to 10 the end of float32's range.
struct ClipBounds {
  double lowest;
  double highest;
};

// Absent if a bound is not a constant. Exact for every type but the 64-bit integers.
std::optional<ClipBounds> clip_bounds(const Node& node, InputInfos inputs);

}  // namespace tindra
