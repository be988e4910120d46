#pragma once

#include <optional>

#include "ops/tensor/rules.hpp"

namespace tindra {

struct Reduction {
  AxisSet axes;  // axes[i] says whether axis i is reduced. With noop_with_empty_axes there may be none.
  bool keep_dims = true;
};

// For any Reduce* node whose data has a known rank. Absent if the axes are not constant.
std::optional<Reduction> reduction_of(const Node& node, InputInfos inputs);

}  // namespace tindra
