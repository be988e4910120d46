#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tindra {

// The outputs of a Loop that reads only constants and empty sequences, as PyTorch writes as_strided. Empty for any
// other node, and for a loop that is long, random, or makes more than a few megabytes.
std::vector<Tensor> evaluate_constant_loop(const Graph& graph, const Node& node);

}  // namespace tindra
