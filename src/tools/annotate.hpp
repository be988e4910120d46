#pragma once

#include <functional>

#include "ops/evaluate.hpp"
#include "ops/validate.hpp"
#include "tindra/session.hpp"

namespace tindra {

struct AnnotateOptions {
  InputSymbolOptions symbols;
  const NamedTensors* input_values = nullptr;  // Inputs that are taken for constants.
  bool trust_declared_types = false;           // Where nothing can be inferred, as after an unsupported operator.

  // These two edit the graph: use them only on one that will not be written.
  bool enter_subgraphs = false;
  bool inline_taken_branches = false;

  std::function<void(const Graph&, const Node&)> on_success;  // Told of each node whose shape rule has passed.

  // Told of each node whose shape rule throws. Its outputs stay unknown, so the fault is not reported again further on.
  std::function<void(const Graph&, const Node&, const Error&)> on_failure;
};

// Infers what it can of every value while keeping each node, for the tools that speak of the model as the file has it.
// It passes over unknown operators, nodes that break their signature, and graphs with a cycle.
void annotate(Graph& graph, const AnnotateOptions& options);

// Whether the operator is known and the node has what its definition takes for granted.
bool fits_signature(const Node& node);

// Leaves out the nodes that lack a definition only because the reader found fault with them.
std::vector<UnsupportedOperator> operators_that_tindra_lacks(const Graph& graph);

// What is inferred of a value, with the gaps filled from its declaration.
DeclaredType best_known_type(const TensorInfo& info, const DeclaredType& declared);

}  // namespace tindra
