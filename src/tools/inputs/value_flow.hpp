#pragma once

#include <cstdint>
#include <optional>

#include "graph/graph.hpp"

namespace tindra {

// What the readers of a value, seen through operators that merely move elements, require of its elements.
struct ValueDemands {
  std::optional<std::int64_t> table_size;  // Of the smallest table that it indexes.
  bool positive = false;                   // It goes into a root, a logarithm or a divisor.
};

// Tables are found only where the graph knows their shapes.
ValueDemands demands_on(const Graph& graph, ValueId value);

}  // namespace tindra
