#include "runtime/bind/program.hpp"

#include <algorithm>

#include "fused/cached_attention.hpp"

namespace tindra {

Program::Program(const Graph& graph, bool is_subgraph)
    : graph_(graph),
      read_until_(graph.value_id_limit(), 0),
      is_subgraph_(is_subgraph),
      input_positions_(graph.value_id_limit(), -1) {
  TINDRA_ASSERT(graph.node_id_limit() == graph.node_count());
  for (std::size_t position = 0; position < node_count(); ++position) {
    for (const ValueId input : node(position).inputs) {
      if (input != ValueId::kNone) read_until_[index_of(input)] = position + 1;
    }
    if (fused::past_of(node(position))) cache_count_ += 2;
  }
  for (const GraphPort& port : graph.outputs()) read_until_[index_of(port.value)] = node_count() + 1;
  for (const GraphPort& port : graph.inputs()) inputs_.push_back(port.value);
  inputs_.insert(inputs_.end(), graph.captures().begin(), graph.captures().end());
  for (std::ptrdiff_t i = 0; i < std::ssize(inputs_); ++i) input_positions_[index_of(inputs_[i])] = i;
  is_choice_ =
      is_one_choice(graph) && std::ranges::all_of(node(0).inputs, [&](ValueId id) { return input_position(id) >= 0; });
}

bool is_one_choice(const Graph& graph) {
  if (graph.node_count() != 1) return false;
  const Node& node = graph.node(graph.nodes().front());
  const auto fits = [&](std::string_view name) {
    const Graph& branch = node.attributes.get_graph(name);
    return branch.inputs().empty() && branch.outputs().size() == node.outputs.size();
  };
  return node.is("If") && std::ranges::equal(node.outputs, graph.outputs(), {}, {}, &GraphPort::value) &&
         fits("then_branch") && fits("else_branch");
}

Graph compacted(const Graph& graph) {
  Graph compact;
  compact.name = graph.name;
  std::vector<ValueId> new_ids(graph.value_id_limit(), ValueId::kNone);
  const auto carried = [&](ValueId old) {
    if (old == ValueId::kNone) return old;
    ValueId& id = new_ids[index_of(old)];
    if (id != ValueId::kNone) return id;
    const Value& value = graph.value(old);
    const bool is_constant = value.info().constant && value.producer == NodeId::kNone;
    return id = is_constant ? compact.add_constant(value.info().constant, value.name) : compact.add_value(value.name);
  };
  const auto carried_all = [&](ValueList values) {
    std::ranges::transform(values, values.begin(), carried);
    return values;
  };
  const auto carried_ports = [&](std::vector<GraphPort> ports) {
    for (GraphPort& port : ports) port.value = carried(port.value);
    return ports;
  };

  for (const ValueId capture : graph.captures()) {
    const ValueId stand_in = compact.add_capture(graph.value(capture).name);
    if (!graph.constant(capture)) new_ids[index_of(capture)] = stand_in;
  }
  compact.set_inputs(carried_ports(graph.inputs()));
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    Node& copy = compact.node(compact.add_node(node.op, carried_all(node.inputs), carried_all(node.outputs),
                                               node.attributes, node.name, node.capture_count));
    copy.is_excluded = node.is_excluded;
    copy.absorbed.reserve(node.absorbed.size());
    for (const std::string_view name : node.absorbed) copy.absorbed.push_back(compact.intern(name));
  }
  compact.set_outputs(carried_ports(graph.outputs()));
  return compact;
}

void for_each_subgraph(const Node& node, FunctionRef<void(Graph&)> visit) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) visit(**body);
  }
}

void for_each_subgraph(const Graph& graph, FunctionRef<void(Graph&)> visit) {
  for (const NodeId id : graph.nodes()) for_each_subgraph(graph.node(id), visit);
}

}  // namespace tindra
