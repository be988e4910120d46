#pragma once

#include <vector>

#include "graph/model.hpp"

namespace tindra {

struct ReferenceOptions {
  bool float64 = false;  // Hold every float32 tensor, outputs included, in float64.
  int threads = 0;
};

// The oracle: runs the graph as it stands, node by node on the operators' definitions, with no rewrite and no plan.
std::vector<Tensor> run_reference(const Model& model, const NamedTensors& inputs, const ReferenceOptions& options = {});

}  // namespace tindra
