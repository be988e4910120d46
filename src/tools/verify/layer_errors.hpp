#pragma once

#include <string>
#include <vector>

#include "tools/verify/lockstep.hpp"

namespace tindra {

// The nodes between values that both models have.
struct LayerError {
  std::string value;
  std::vector<std::string> nodes;  // From its end backwards, and then those that only quantise or dequantise.
  double error = 0;                // Relative L2.
};

// Runs each layer of `model` in float64 on the baseline's own inputs to it, so that it inherits no error. The worst
// come first, and those within float32's rounding are left out.
std::vector<LayerError> rank_layers(const Dataflow& model, const NamedTensors& inputs, const Baseline& baseline,
                                    int threads);

}  // namespace tindra
