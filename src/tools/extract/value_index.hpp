#pragma once

#include <string_view>
#include <unordered_map>

#include "graph/graph.hpp"

namespace tindra {

// Finds the values of a graph as it was read by the names that a user gives.
class ValueIndex {
 public:
  explicit ValueIndex(const Graph& graph);

  // Throws kInvalidArgument for an unknown name, with the names that may have been meant.
  ValueId find(std::string_view name) const;

 private:
  std::string advice_for(std::string_view name) const;

  const Graph& graph_;
  std::unordered_map<std::string_view, ValueId> values_;
};

}  // namespace tindra
