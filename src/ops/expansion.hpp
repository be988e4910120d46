#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "ops/op.hpp"
#include "ops/registry.hpp"

// Operators that are defined by standard ones. OpDef::expand says which, and from that alone follow the shape rule, the
// reference implementation and the nodes that a session runs. This is for domains other than ONNX's own.

namespace tindra {

struct ExpansionTarget {
  int opset = kNewestOpset;  // The model's.
  bool is_portable = false;  // No operator of a newer opset may be added.
  DType real_type = DType::kFloat32;
};

// Where an expander adds its nodes. The last one that it adds makes the outputs, unless it names them all with
// set_output(). It throws kUnsupported for a form that it cannot express.
class Expansion {
 public:
  const Node& node() const { return graph_.node(id_); }
  const Attributes& attributes() const { return node().attributes; }
  ValueId input(int i) const { return node().input(i); }
  bool has_input(int i) const { return input(i) != ValueId::kNone; }

  bool has_output(int i) const { return node().output(i) != ValueId::kNone; }

  // These throw if the answer is unknown.
  DType type(int i) const;
  const SymShape& shape(int i) const;
  int rank(int i) const { return static_cast<int>(shape(i).size()); }
  ValueId size(int i, int axis);  // As a list of one number.

  // Of ONNX's own domain.
  int opset() const { return target_.opset; }
  bool is_portable() const { return target_.is_portable; }
  void require_opset(int opset) const;  // Of a portable target.

  // Adds one of ONNX's operators, as the newest opset has it. If opset() lacks that form, the node is of the newest
  // opset or, for a portable target, is put in older terms (older_forms.cpp).
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId add_in(int opset, std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});

  std::vector<ValueId> add_with_outputs(int count, std::string_view op, std::vector<ValueId> inputs,
                                        Attributes attributes = {});
  std::vector<ValueId> add_node(int count, std::shared_ptr<const OpType> op, std::vector<ValueId> inputs,
                                Attributes attributes);

  // `value` is a result of an added node. Does nothing for an output that the node omits.
  void set_output(int i, ValueId value);

  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId list(const Ints& values) { return constant(Tensor::of({std::ssize(values)}, values)); }

  ValueId number(double value);  // Of the type of input 0.
  ValueId cast(ValueId value, DType type) { return add("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}}); }
  ValueId transposed(ValueId value, Ints order) { return add("Transpose", {value}, {{"perm", std::move(order)}}); }
  ValueId plus_input(ValueId value, int i) { return has_input(i) ? add("Add", {value, input(i)}) : value; }

  // The numbers from 0 up to, not including, the one in the list `end`.
  ValueId range(ValueId end);

  // These give float32, or float64 where the whole graph is being run in that.
  ValueId real_number(float number);
  ValueId as_real(ValueId value) { return cast(value, target_.real_type); }

  // Replaces a node by its expansion. Its outputs keep their ids, and the new values are named after it. The
  // new nodes are in running order. If it throws, those that it has added are dead code.
  static void replace(Graph& graph, NodeId id, const ExpansionTarget& target);

 private:
  Expansion(Graph& graph, NodeId id, const ExpansionTarget& target) : graph_(graph), id_(id), target_(target) {}

  bool opset_can_say(std::string_view op, std::size_t inputs, const Attributes& attributes) const;
  std::vector<ValueId> add_older_form(int count, std::string_view op, std::vector<ValueId> inputs,
                                      Attributes attributes);

  Graph& graph_;
  NodeId id_;
  ExpansionTarget target_;
  int added_ = 0;
  NodeId last_ = NodeId::kNone;
  std::vector<std::pair<int, ValueId>> named_outputs_;
};

// A reference implementation that runs those of the expansion's nodes.
void compute_by_expansion(ComputeContext& context);

// Completes a definition that has `expand` with a shape rule, a reference implementation and a count of operations.
OpDef defined_by_expansion(OpDef def);
bool is_defined_by_expansion(const OpDef& def);

}  // namespace tindra
