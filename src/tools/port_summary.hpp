#pragma once

#include <span>
#include <string>

#include "graph/graph.hpp"
#include "tools/json.hpp"

// The inputs and outputs of a model, as reports show them.

namespace tindra {

std::string ports_text(std::span<const GraphPort> inputs, std::span<const GraphPort> outputs);

// Each has "name", "type" and "shape". An axis is a number, an expression or null; an unknown rank is null.
Json ports_json(std::span<const GraphPort> ports);

}  // namespace tindra
