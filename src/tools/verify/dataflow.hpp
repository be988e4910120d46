#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.hpp"
#include "runtime/reference_run.hpp"

namespace tindra {

// A graph as its file has it, indexed for running parts of it.
class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);  // The graph must outlive it.

  const Graph& graph() const { return graph_; }
  const std::vector<NodeId>& order() const { return order_; }
  ValueId find(std::string_view name) const;  // kNone unless an input or a node's output has the name.

  // Whether it depends on the inputs' elements, and not merely on constants and shapes.
  bool is_data(ValueId id) const { return id != ValueId::kNone && is_data_[index_of(id)]; }

  // The nodes that compute `targets` from the values that `is_known`, in running order.
  std::vector<NodeId> nodes_for(std::span<const ValueId> targets, FunctionRef<bool(ValueId)> is_known) const;

  // Runs `nodes` and gives `targets`. `given` supplies what neither they nor the constants do. With `jitter`, all that
  // a node reads is first jittered() by that amount.
  std::vector<Tensor> replay(const ReferenceInterpreter& interpreter, std::span<const NodeId> nodes,
                             std::span<const ValueId> targets, FunctionRef<Tensor(ValueId)> given,
                             double jitter = 0) const;

  // The same from the graph's inputs on.
  std::vector<Tensor> compute(const ReferenceInterpreter& interpreter, const NamedTensors& inputs,
                              std::span<const ValueId> targets, double jitter = 0) const;

  // The names of those of `nodes` that work on data or, if none does, of the last.
  std::vector<std::string> labels(std::span<const NodeId> nodes) const;

 private:
  const Graph& graph_;
  std::vector<NodeId> order_;
  std::vector<std::size_t> places_;  // In that order, by node.
  std::vector<bool> is_data_;
  std::unordered_map<std::string_view, ValueId> by_name_;
};

}  // namespace tindra
