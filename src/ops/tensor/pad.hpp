#pragma once

#include "ops/tensor/rules.hpp"

namespace tindra {

enum class PadMode : std::uint8_t { kConstant, kReflect, kEdge, kWrap };

// Negative amounts crop, never by more than the axis holds, and the other modes then repeat what is left.
// An amount may exceed the axis: reflecting and wrapping go on periodically, as in numpy.
struct Padding {
  PadMode mode = PadMode::kConstant;
  std::vector<Sym> before;  // For each axis of the data. Unknown where it depends on unknown values.
  std::vector<Sym> after;
  Tensor value;  // For kConstant: one element of the data's type, or no tensor if it is not a constant.
};

// The data's type and rank must be known.
Padding padding_of(const Node& node, InputInfos inputs);

}  // namespace tindra
