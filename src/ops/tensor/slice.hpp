#pragma once

#include <vector>

#include "ops/tensor/rules.hpp"

namespace tindra {

// Output index i along an axis is input index start + i * step, for i below length. Bounds are already clamped.
// The step is 1 wherever the length is a constant 0 or 1.
struct AxisSlice {
  Sym start;
  Sym step;
  Sym length;
};

// One for each axis of a Slice node's data, whose rank must be known. What depends on unknown values is unknown.
std::vector<AxisSlice> slice_axes(const Node& node, InputInfos inputs);

}  // namespace tindra
