#pragma once

#include <span>
#include <string_view>

#include "ops/registry.hpp"
#include "passes/rewriter.hpp"

// The internal operator tindra.ShapeExpression makes a small integer or boolean tensor from the shapes of its inputs,
// which are inputs of the graph. With it no Shape node need read an intermediate value and so stand in a fusion's way.
// Its shape rule gives the whole value once the shapes are constant.

namespace tindra {

inline constexpr std::string_view kInternalDomain = "tindra";

const OpRegistry& shape_expression_operators();

// What to add a node with.
struct ShapeExpression {
  std::shared_ptr<const OpType> op;
  std::vector<ValueId> inputs;
  Attributes attributes;
};

// Each element must depend only on the graph's inputs.
ShapeExpression shape_expression(const Graph& graph, std::span<const Sym> elements, DType type, const Shape& shape);

// A list of these sizes, each of which must depend only on the graph's inputs.
ValueId add_sizes(Rewrite& rewrite, const SymShape& sizes);

// Makes every value that can be one a ShapeExpression, and removes the nodes that served only to compute those.
// Returns how many it made.
std::int64_t introduce_shape_expressions(Graph& graph);

}  // namespace tindra
