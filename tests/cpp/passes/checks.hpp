#pragma once

#include <gtest/gtest.h>

#include "passes/simplify.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {

using Names = std::vector<std::string>;

struct Simplified {
  Model model;
  RuleCounts counts;

  Names operators() const { return operator_names(model.graph); }
  std::int64_t fired(std::string_view rule) const;
  const Node& last_node() const { return model.graph.node(model.graph.sorted_nodes().back()); }
};

// Simplifies the builder's model, and fails the test unless the result is sound and gives the original's outputs at two
// sizes of the axes named n, h and w.
Simplified simplify_and_check(GraphBuilder& g, const SimplifyOptions& options = {});

// The same for a model whose one output is `y`.
Simplified simplified(GraphBuilder& g, ValueId y, Target target = Target::kPortable);

inline Attribute int_attribute(std::string name, std::int64_t value) { return {std::move(name), value}; }
inline Attributes cast_to(DType type) { return {int_attribute("to", static_cast<std::int64_t>(type))}; }

// Layers and spelled-out operators, as exporters write them.
ValueId batch_norm(GraphBuilder& g, ValueId x, std::int64_t channels);
ValueId size_of_axis(GraphBuilder& g, ValueId x, std::int64_t axis);  // Of shape [1]. For opset 13 and up.
ValueId concat(GraphBuilder& g, std::vector<ValueId> parts, std::int64_t axis = 0);

}  // namespace tindra::testing
