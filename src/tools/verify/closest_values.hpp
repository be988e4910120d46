#pragma once

#include <span>
#include <vector>

#include "graph/model.hpp"

namespace tindra {

// For each of `tensors`, its distance() from the closest value of as many elements that the model takes or computes,
// unfused. That finds another framework's intermediate results in an export without relying on names.
std::vector<double> distances_to_closest_values(const Model& model, const NamedTensors& inputs,
                                                std::span<const Tensor> tensors);

}  // namespace tindra
