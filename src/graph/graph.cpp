#include "graph/graph.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra {

const TensorInfo& Value::nothing_known() {
  static const TensorInfo nothing;
  return nothing;
}

Graph Graph::clone() const {
  Graph copy(*this);
  copy.free_text_ = {};
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (Attribute& attribute : copy.nodes_[i].attributes) {
      if (auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value))
        *body = std::make_shared<Graph>((*body)->clone());
    }
  }
  return copy;
}

const Node* Graph::producer(ValueId id) const {
  if (id == ValueId::kNone || value(id).producer == NodeId::kNone) return nullptr;
  return &node(value(id).producer);
}

std::vector<NodeId> Graph::nodes() const {
  std::vector<NodeId> live;
  live.reserve(live_nodes_);
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].op) live.push_back(static_cast<NodeId>(i));
  }
  return live;
}

std::vector<NodeId> Graph::sorted_nodes() const {
  enum class Visit : std::uint8_t { kNotYet, kOpen, kDone };
  std::vector<Visit> visits(nodes_.size(), Visit::kNotYet);
  std::vector<NodeId> sorted;
  sorted.reserve(live_nodes_);
  std::vector<std::pair<NodeId, std::size_t>> path;  // Each open node, with the next input to look at.
  for (std::size_t root = 0; root < nodes_.size(); ++root) {
    if (visits[root] == Visit::kNotYet && nodes_[root].op) path.emplace_back(static_cast<NodeId>(root), 0);
    while (!path.empty()) {
      auto& [id, slot] = path.back();
      const Node& current = node(id);
      visits[index_of(id)] = Visit::kOpen;
      NodeId awaited = NodeId::kNone;
      while (awaited == NodeId::kNone && slot < current.inputs.size()) {
        const ValueId input = current.inputs[slot++];
        const NodeId source = input == ValueId::kNone ? NodeId::kNone : value(input).producer;
        if (source != NodeId::kNone && visits[index_of(source)] != Visit::kDone) awaited = source;
      }
      if (awaited == NodeId::kNone) {
        visits[index_of(id)] = Visit::kDone;
        sorted.push_back(id);
        path.pop_back();
        continue;
      }
      TINDRA_REQUIRE(visits[index_of(awaited)] != Visit::kOpen, kInvalidModel,
                     "the graph has a cycle: {} depends on its own output", describe(*this, current));
      path.emplace_back(awaited, 0);
    }
  }
  return sorted;
}

ValueId Graph::add_value(std::string_view value_name) {
  values_.emplace_back().name = intern(value_name);
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::add_constant(Tensor tensor, std::string_view value_name) {
  const ValueId id = add_value(value_name);
  set_info(id, TensorInfo::of(std::move(tensor)));
  return id;
}

void Graph::set_info(ValueId id, TensorInfo info) {
  values_[index_of(id)].info_ =
      info.type == DType::kUnknown && !info.shape ? nullptr : std::make_shared<const TensorInfo>(std::move(info));
}

NodeId Graph::add_node(std::shared_ptr<const OpType> op, ValueList inputs, ValueList outputs, Attributes attributes,
                       std::string_view node_name, int capture_count) {
  const auto id = static_cast<NodeId>(nodes_.size());
  Node& added = nodes_.emplace_back();
  added.op = std::move(op);
  added.name = intern(node_name);
  added.inputs = std::move(inputs);
  added.outputs = std::move(outputs);
  added.attributes = std::move(attributes);
  added.attributes.set_defaults(added.op->defaults);
  added.capture_count = capture_count;
  added.use_positions_.resize(added.inputs.size());
  ++live_nodes_;
  for (int slot = 0; slot < std::ssize(added.inputs); ++slot) link(id, slot);
  for (const ValueId output : added.outputs) {
    if (output == ValueId::kNone) continue;
    TINDRA_ASSERT(value(output).producer == NodeId::kNone);
    values_[index_of(output)].producer = id;
  }
  return id;
}

void Graph::remove_node(NodeId id) {
  Node& removed = node(id);
  TINDRA_ASSERT(removed.op != nullptr);
  for (int slot = 0; slot < std::ssize(removed.inputs); ++slot) unlink(id, slot);
  for (const ValueId output : removed.outputs) {
    if (output != ValueId::kNone) values_[index_of(output)].producer = NodeId::kNone;
  }
  removed = Node();
  --live_nodes_;
}

void Graph::link(NodeId id, int slot) {
  Node& reader = node(id);
  if (reader.inputs[slot] == ValueId::kNone) return;
  UseList& uses = values_[index_of(reader.inputs[slot])].uses;
  reader.use_positions_[slot] = static_cast<std::int32_t>(uses.size());
  uses.push_back({id, slot});
}

void Graph::unlink(NodeId id, int slot) {
  const Node& reader = node(id);
  if (reader.inputs[slot] == ValueId::kNone) return;
  UseList& uses = values_[index_of(reader.inputs[slot])].uses;
  const std::int32_t position = reader.use_positions_[slot];
  const Use moved = uses.back();
  uses[position] = moved;
  node(moved.node).use_positions_[moved.slot] = position;
  uses.pop_back();
}

void Graph::set_input(NodeId id, int slot, ValueId input) {
  Node& reader = node(id);
  if (slot >= std::ssize(reader.inputs)) {
    TINDRA_ASSERT(reader.capture_count == 0);
    reader.inputs.resize(slot + 1, ValueId::kNone);
    reader.use_positions_.resize(slot + 1);
  }
  unlink(id, slot);
  reader.inputs[slot] = input;
  link(id, slot);
}

void Graph::set_output(NodeId id, int slot, ValueId output) {
  ValueList& outputs = node(id).outputs;
  if (slot >= std::ssize(outputs)) outputs.resize(slot + 1, ValueId::kNone);
  if (outputs[slot] != ValueId::kNone) values_[index_of(outputs[slot])].producer = NodeId::kNone;
  outputs[slot] = output;
  if (output == ValueId::kNone) return;
  TINDRA_ASSERT(value(output).producer == NodeId::kNone);
  values_[index_of(output)].producer = id;
}

void Graph::replace_uses(ValueId from, ValueId to) {
  if (from == to) return;
  Value& old_value = values_[index_of(from)];
  for (const Use use : std::exchange(old_value.uses, {})) {
    node(use.node).inputs[use.slot] = to;
    link(use.node, use.slot);
  }
  for (; old_value.output_count > 0; --old_value.output_count) {
    auto position = output_positions_.extract(from);
    outputs_[position.mapped()].value = position.key() = to;
    output_positions_.insert(std::move(position));
    ++values_[index_of(to)].output_count;
  }
}

void Graph::set_outputs(std::vector<GraphPort> ports) {
  for (const GraphPort& port : outputs_) --values_[index_of(port.value)].output_count;
  outputs_ = std::move(ports);
  output_positions_.clear();
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    ++values_[index_of(outputs_[i].value)].output_count;
    output_positions_.emplace(outputs_[i].value, i);
  }
}

std::size_t Graph::remove_dead_code() {
  const auto is_unread = [&](ValueId id) {
    return id == ValueId::kNone || (value(id).uses.empty() && !value(id).is_output());
  };
  const std::size_t before = live_nodes_;
  std::vector<NodeId> candidates = nodes();
  while (!candidates.empty()) {
    const NodeId id = candidates.back();
    candidates.pop_back();
    if (!is_live(id) || !std::ranges::all_of(node(id).outputs, is_unread)) continue;
    for (const ValueId input : node(id).inputs) {
      if (producer(input) != nullptr) candidates.push_back(value(input).producer);
    }
    remove_node(id);
  }
  for (std::size_t i = 0; i < values_.size(); ++i) {
    Value& unread = values_[i];
    if (unread.uses.empty() && !unread.is_output() && unread.info().constant) unread.info_ = nullptr;
  }
  return before - live_nodes_;
}

void Graph::compact() {
  ArenaList<Node> kept_nodes;
  ArenaList<Value> kept_values;
  std::vector<ValueId> new_ids(values_.size(), ValueId::kNone);
  const auto renumber = [&](ValueId& id) {
    if (id == ValueId::kNone) return;
    ValueId& new_id = new_ids[index_of(id)];
    if (new_id == ValueId::kNone) {
      new_id = static_cast<ValueId>(kept_values.size());
      kept_values.emplace_back(std::move(values_[index_of(id)]));
    }
    id = new_id;
  };
  for (GraphPort& port : inputs_) renumber(port.value);
  std::ranges::for_each(captures_, renumber);
  for (const NodeId old : nodes()) {
    const auto id = static_cast<NodeId>(kept_nodes.size());
    Node& kept = kept_nodes.emplace_back(std::move(node(old)));
    for (std::size_t slot = 0; slot < kept.inputs.size(); ++slot) {
      if (kept.inputs[slot] == ValueId::kNone) continue;
      renumber(kept.inputs[slot]);
      kept_values[index_of(kept.inputs[slot])].uses[kept.use_positions_[slot]].node = id;
    }
    for (ValueId& output : kept.outputs) {
      renumber(output);
      if (output != ValueId::kNone) kept_values[index_of(output)].producer = id;
    }
  }
  output_positions_.clear();
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    renumber(outputs_[i].value);
    output_positions_.emplace(outputs_[i].value, i);
  }
  for (auto& [id, type] : std::exchange(declared_types, {})) {
    if (new_ids[index_of(id)] != ValueId::kNone) declared_types.emplace(new_ids[index_of(id)], std::move(type));
  }
  nodes_ = std::move(kept_nodes);
  values_ = std::move(kept_values);
}

std::string_view Graph::intern(std::string_view text) {
  if (text.empty()) return {};
  if (text.size() > free_text_.size()) {
    // Blocks grow, so that a model's many small subgraphs stay small.
    const std::size_t size = std::max(text.size(), std::size_t{256} << std::min<std::size_t>(text_blocks_.size(), 8));
    free_text_ = {text_blocks_.emplace_back(new char[size]).get(), size};
  }
  const std::string_view copy(free_text_.data(), text.copy(free_text_.data(), text.size()));
  free_text_ = free_text_.subspan(text.size());
  return copy;
}

std::string_view label_of(const Graph& graph, const Node& node) {
  return node.name.empty() && node.output() != ValueId::kNone ? graph.value(node.output()).name : node.name;
}

std::string describe(const Graph& graph, const Node& node) {
  return fmt::format("{} '{}' ({})", node.name.empty() ? "the node that makes" : "node",
                     printable(label_of(graph, node)), printable(node.op->name));
}

}  // namespace tindra
