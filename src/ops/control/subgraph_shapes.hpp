#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/op.hpp"

// What can be known of a subgraph's outputs without running or editing it.

namespace tindra {

// `node_inputs` are those of the node, with its captures; `graph_inputs` are the subgraph's own. The results hold
// types and shapes, never values. A node whose shape rule fails is passed over, since it may never run.
std::vector<TensorInfo> infer_subgraph(const Node& node, std::span<const TensorInfo* const> node_inputs,
                                       std::string_view attribute, std::vector<TensorInfo> graph_inputs);

// Where the values that a body carries from one iteration to the next are among its inputs and outputs.
struct CarriedValues {
  int first_input;
  int first_output;
  int count;
};

// What is true of a body's inputs and outputs in every iteration.
struct Iterations {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

// The same for the attribute "body", run any number of times. What it gives for a carried value holds before the first
// iteration too.
Iterations infer_iterations(const Node& node, std::span<const TensorInfo* const> node_inputs,
                            std::vector<TensorInfo> graph_inputs, CarriedValues carried);

// The type and shape as far as they hold of both.
TensorInfo common_info(const TensorInfo& a, const TensorInfo& b);

// `count` of `item` along a new axis.
TensorInfo stacked_info(TensorInfo item, std::int64_t axis, Sym count);

// What a body's output stacks to when the body never runs. Sizes that are not known are 0.
Tensor stack_of_nothing(const TensorInfo& item, const GraphPort& port, std::int64_t axis);

// Whether every input and capture is constant, as when the node is about to run. Looking into a subgraph would then
// cost as much as running it, and tell less.
bool has_only_constants(const InferContext& context);

// Throws unless the subgraph has so many inputs and outputs.
void expect_ports(const Node& node, std::string_view attribute, std::int64_t inputs, std::int64_t outputs);

}  // namespace tindra
