#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace tindra {

// The tensors between which a model has only operators that Tindra knows.
struct SupportedPart {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Absent unless `extract` can write that part, and it has all of the model's layers: its products, convolutions and
// the like. The graph must be valid, and as it was read.
std::optional<SupportedPart> find_supported_part(const Graph& graph);

}  // namespace tindra
