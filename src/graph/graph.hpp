#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/arena_list.hpp"
#include "base/inline_list.hpp"
#include "graph/attributes.hpp"
#include "graph/tensor_info.hpp"

namespace tindra {

struct OpDef;

// Ids stay valid while a graph is edited: removing a node leaves a gap, and nothing is reused.
enum class NodeId : std::int32_t { kNone = -1 };
enum class ValueId : std::int32_t { kNone = -1 };  // kNone also stands for an omitted optional input or output.

constexpr std::size_t index_of(NodeId id) { return static_cast<std::size_t>(id); }
constexpr std::size_t index_of(ValueId id) { return static_cast<std::size_t>(id); }

struct Use {
  NodeId node;
  std::int32_t slot;  // Index into the node's inputs.
};

// Nearly every node has so few inputs and outputs, and every value so few uses, that they lie in its own record.
using ValueList = InlineList<ValueId>;
using UseList = InlineList<Use>;

// Which operator a node applies. All nodes of one kind share one of these.
struct OpType {
  std::string domain;  // ONNX's own is "".
  std::string name;
  int opset = 0;                         // The version of the domain that the model imports.
  const OpDef* def = nullptr;            // Null if Tindra does not know the operator in that version.
  const Attributes* defaults = nullptr;  // Of its attributes in that version. They last as long as the process.
};

// A value is a graph input, a capture, a constant (info().constant is set and there is no producer) or a node's output.
struct Value {
  std::string_view name;  // May be empty or, after rewrites, repeated; the writer makes names unique.
  NodeId producer = NodeId::kNone;
  std::int32_t output_count = 0;  // How many of the graph's outputs it is.
  UseList uses;                   // In no particular order.

  bool is_output() const { return output_count != 0; }
  const TensorInfo& info() const { return info_ ? *info_ : nothing_known(); }

 private:
  friend class Graph;
  static const TensorInfo& nothing_known();

  // Behind a pointer, as most values of a large export are merged away before anything is known of them.
  std::shared_ptr<const TensorInfo> info_;
};

// Only Graph's methods may change inputs and outputs, since they keep the use lists right.
struct Node {
  std::shared_ptr<const OpType> op;  // Null once removed.
  std::string_view name;

  // The operator's own inputs, then `capture_count` values that its subgraphs read from this graph: for each graph
  // attribute in order, one for each of that graph's captures(). Being inputs, they are safe from rewrites.
  ValueList inputs;
  ValueList outputs;
  Attributes attributes;
  std::vector<std::string_view> absorbed;  // Names of the file's other nodes that rewrites merged into this one.
  std::int32_t capture_count = 0;
  bool is_excluded = false;  // The user has kept it, or the nodes that it was made from, off the first back end.

  bool is(std::string_view onnx_op) const { return op->name == onnx_op && op->domain.empty(); }
  bool is(std::string_view domain, std::string_view op_name) const {
    return op->name == op_name && op->domain == domain;
  }
  int input_count() const { return static_cast<int>(inputs.size()) - capture_count; }
  ValueId input(int i) const { return i < input_count() ? inputs[i] : ValueId::kNone; }
  ValueId output(int i = 0) const { return i < std::ssize(outputs) ? outputs[i] : ValueId::kNone; }

 private:
  friend class Graph;
  InlineList<std::int32_t> use_positions_;  // Where each input's use list holds this node: makes unlinking O(1).
};

// An input or output of a graph. The name is the port's own, so rewrites may freely change which value an output is.
struct GraphPort {
  std::string name;
  ValueId value = ValueId::kNone;
  DeclaredType type;  // Binding for an input, a mere hint for an output.
  Tensor fallback;    // For an input: the initializer that stands in when it is not fed.
  std::string description;
};

// Nodes and values with use lists, edited in place at a cost that does not depend on the graph's size.
// References to nodes and values stay valid when more are added.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  ~Graph() = default;

  // The same ids, with subgraphs cloned too. Tensors and symbols are shared.
  Graph clone() const;

  const Node& node(NodeId id) const { return nodes_[index_of(id)]; }
  Node& node(NodeId id) { return nodes_[index_of(id)]; }
  const Value& value(ValueId id) const { return values_[index_of(id)]; }
  const TensorInfo& info(ValueId id) const { return id == ValueId::kNone ? Value::nothing_known() : value(id).info(); }
  const Tensor& constant(ValueId id) const { return info(id).constant; }
  const Node* producer(ValueId id) const;  // Null if no node makes it.
  bool is_live(NodeId id) const { return node(id).op != nullptr; }

  // One past the largest id, for tables indexed by id.
  std::size_t node_id_limit() const { return nodes_.size(); }
  std::size_t value_id_limit() const { return values_.size(); }
  std::size_t node_count() const { return live_nodes_; }

  std::vector<NodeId> nodes() const;  // The live ones, in the order they were added.

  // Producers before readers, and otherwise as added, but with each node that a rewrite added just before its first
  // reader. Throws on a cycle, naming a node on it.
  std::vector<NodeId> sorted_nodes() const;

  ValueId add_value(std::string_view name = {});
  ValueId add_constant(Tensor tensor, std::string_view name = {});
  void set_info(ValueId id, TensorInfo info);
  void rename(ValueId id, std::string_view name) { values_[index_of(id)].name = intern(name); }

  // The outputs must have no producer yet.
  NodeId add_node(std::shared_ptr<const OpType> op, ValueList inputs, ValueList outputs, Attributes attributes = {},
                  std::string_view name = {}, int capture_count = 0);

  // Its outputs stay, without a producer: give them a new one, make them constants, or leave them unread.
  void remove_node(NodeId id);

  // A slot past the last one extends the inputs, which a node with captures does not allow.
  void set_input(NodeId id, int slot, ValueId value);
  void set_output(NodeId id, int slot, ValueId value);

  // Every reader of `from`, and every graph output that it is, gets `to` instead.
  void replace_uses(ValueId from, ValueId to);

  // Removes the nodes that no output depends on, and lets go of unread constants. Returns how many nodes went.
  std::size_t remove_dead_code();

  // Closes the gaps that removed nodes and unused values have left. The one edit that changes ids and moves nodes.
  void compact();

  const std::vector<GraphPort>& inputs() const { return inputs_; }
  const std::vector<GraphPort>& outputs() const { return outputs_; }
  void set_inputs(std::vector<GraphPort> ports) { inputs_ = std::move(ports); }
  void set_outputs(std::vector<GraphPort> ports);

  // In a subgraph: the values that stand for those of enclosing graphs.
  const std::vector<ValueId>& captures() const { return captures_; }
  ValueId add_capture(std::string_view name) { return captures_.emplace_back(add_value(name)); }
  void set_captures(std::vector<ValueId> values) { captures_ = std::move(values); }

  // A copy of `text` that lives as long as the graph and its clones.
  std::string_view intern(std::string_view text);

  SymPool& symbols() const { return *symbols_; }

  std::string name;
  std::string description;
  std::unordered_map<ValueId, DeclaredType> declared_types;  // Of intermediates: hints, never relied on.

 private:
  Graph(const Graph&) = default;
  void link(NodeId id, int slot);
  void unlink(NodeId id, int slot);

  ArenaList<Node> nodes_;
  ArenaList<Value> values_;
  std::size_t live_nodes_ = 0;
  std::vector<GraphPort> inputs_;
  std::vector<GraphPort> outputs_;
  std::unordered_multimap<ValueId, std::size_t> output_positions_;
  std::vector<ValueId> captures_;
  std::vector<std::shared_ptr<char[]>> text_blocks_;
  std::span<char> free_text_;
  std::shared_ptr<SymPool> symbols_ = std::make_shared<SymPool>();
};

// "node 'stem/conv' (Conv)", for messages. A node without a name goes by its output.
std::string describe(const Graph& graph, const Node& node);

// The node's name or, lacking one, its first output's.
std::string_view label_of(const Graph& graph, const Node& node);

}  // namespace tindra
