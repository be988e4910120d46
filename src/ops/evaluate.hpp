#pragma once

#include <span>
#include <vector>

#include "ops/op.hpp"

// Applying operators' definitions to nodes. Errors do not name the node: callers add that, as they know the graph.

namespace tindra {

// Runs the shape rule: one result for each of node.outputs. It knows nothing if the operator is unknown.
std::vector<TensorInfo> infer_node(const Node& node, std::span<const TensorInfo* const> inputs);

// Runs the shape rule on what the graph knows and stores the results, giving each dimension that only data can decide
// a symbol of its own. Errors name the node and its input shapes.
void infer_in_graph(Graph& graph, NodeId id);

struct InputSymbolOptions {
  // Exporters reuse one name for sizes that differ, so only what is shown to people or checked at run time may take
  // equal names for equal sizes.
  bool equal_names_are_equal = false;
};

// Sets each input's info from its declared type, with symbols for the dynamic axes.
void declare_inputs(Graph& graph, InputSymbolOptions options = {});

// Runs the shape rule and the reference implementation. An omitted input or output is an empty Tensor.
std::vector<Tensor> evaluate_node(const Node& node, std::span<const Tensor> inputs,
                                  const ComputeResources& resources = {});

// "node 'a' (Add) on float32 [2, 3], float32 [4]", for messages.
std::string describe(const Graph& graph, const Node& node, std::span<const TensorInfo* const> inputs);
std::string describe(const Graph& graph, const Node& node, std::span<const Tensor> inputs);

Sym count_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs);

// What the graph knows of the node's inputs, in the form that the functions above take.
std::vector<const TensorInfo*> input_infos(const Graph& graph, const Node& node);

}  // namespace tindra
