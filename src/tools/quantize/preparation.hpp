#pragma once

#include <string>
#include <vector>

#include "graph/model.hpp"

namespace tindra::quantizing {

// The model as the quantiser works on it: simplified, so that batch norms are folded, and with a name for every node.
// Throws if Tindra cannot run it.
Model prepare_model(Model model, int threads, std::vector<std::string>& notes);

std::size_t constant_bytes(const Graph& graph);

}  // namespace tindra::quantizing
