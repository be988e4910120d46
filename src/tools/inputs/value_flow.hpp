#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace tindra {

// What the readers of a value, seen through operators that merely move elements and into subgraphs, require of its
// elements.
struct ValueDemands {
  std::optional<std::int64_t> table_size;   // Of the smallest table that it indexes.
  bool positive = false;                    // It goes into a root, a logarithm or a divisor.
  bool is_recurrent_state = false;          // It is the first state of a layer that takes_time_first().
  std::vector<std::int64_t> compared_with;  // The whole numbers that it is tested to equal.
};

// Tables are found only where the graph knows their shapes.
ValueDemands demands_on(const Graph& graph, ValueId value);

// The positions of those of a small input's elements that multiply random draws.
std::vector<std::int64_t> elements_that_scale_noise(const Graph& graph, ValueId input, std::int64_t size);

// Whether the node is a recurrent layer whose batch is the second axis of its inputs.
bool takes_time_first(const Node& node);

}  // namespace tindra
