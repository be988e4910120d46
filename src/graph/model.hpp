#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "tindra/session.hpp"

namespace tindra {

struct Model {
  Graph graph;
  ModelMetadata metadata;
  std::vector<std::string> warnings;

  Model clone() const { return {graph.clone(), metadata, warnings}; }
};

// The port as the public API shows it.
Port to_public(const GraphPort& port);

}  // namespace tindra
