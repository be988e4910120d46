#include "tools/inputs/value_flow.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ops/op.hpp"
#include "passes/subgraphs.hpp"

namespace tindra {
namespace {

bool passes_elements_on(const Node& node, int slot) {
  if (node.is("Concat")) return true;
  if (node.is("Where")) return slot != 0;
  const OpDef* def = node.op->def;
  return slot == 0 && def != nullptr && (def->has(kReshapes) || def->has(kPassesElementsOn) || node.is("Identity"));
}

std::optional<std::int64_t> size_of_indexed_axis(const Graph& graph, const Node& node, int slot) {
  if (node.op->def == nullptr) return std::nullopt;
  if (node.is("OneHot") && slot == 0) {
    const auto depth = graph.info(node.input(1)).elements();
    return depth && depth->size() == 1 ? depth->front().constant() : std::nullopt;
  }
  if (slot != 1 || !(node.is("Gather") || node.is("GatherElements") || node.is("ScatterElements"))) return std::nullopt;
  const std::optional<SymShape>& table = graph.info(node.input(0)).shape;
  const std::int64_t axis = node.attributes.get_int("axis");
  if (!table || axis < -std::ssize(*table) || axis >= std::ssize(*table)) return std::nullopt;
  return (*table)[axis < 0 ? axis + std::ssize(*table) : axis].constant();
}

bool needs_positive(const Node& node, int slot) {
  if (slot == 1) return node.is("Div") || node.is("Mod");
  return slot == 0 && (node.is("Sqrt") || node.is("Log") || node.is("Reciprocal"));
}

std::optional<std::int64_t> lone_constant(const Graph& graph, ValueId id) {
  // Before inference, only a Constant node's attribute has its value.
  const Node* maker = id != ValueId::kNone ? graph.producer(id) : nullptr;
  const auto* written =
      maker != nullptr && maker->is("Constant") ? std::get_if<Tensor>(maker->attributes.find("value")) : nullptr;
  const auto elements = (written != nullptr ? TensorInfo::of(*written) : graph.info(id)).elements();
  return elements && elements->size() == 1 ? elements->front().constant() : std::nullopt;
}

void add_comparison(const Graph& graph, const Node& node, int slot, ValueDemands& demands) {
  if (!node.is("Equal") || node.input_count() != 2) return;
  if (const auto other = lone_constant(graph, node.input(1 - slot))) demands.compared_with.push_back(*other);
}

// Whether the value is a random draw, or within a few steps a multiple of one.
bool is_noise(const Graph& graph, ValueId id, int steps = 4) {
  const Node* node = id != ValueId::kNone && steps >= 0 ? graph.producer(id) : nullptr;
  if (node == nullptr || node->op->def == nullptr) return false;
  if (node->op->def->has(kRandom)) return !node->is("Dropout");
  if (node->is("Mul") && is_noise(graph, node->input(1), steps - 1)) return true;
  return (node->is("Mul") || passes_elements_on(*node, 0)) && is_noise(graph, node->input(0), steps - 1);
}

bool scales_noise(const Graph& graph, ValueId id) {
  return id != ValueId::kNone && std::ranges::any_of(graph.value(id).uses, [&](const Use& use) {
           const Node& node = graph.node(use.node);
           return node.is("Mul") && use.slot < 2 && is_noise(graph, node.input(1 - use.slot));
         });
}

void add_demands(const Graph& graph, ValueId value, ValueDemands& demands);

void add_demands_of_subgraphs(const Node& node, ValueId captured, ValueDemands& demands) {
  for (const Attribute& attribute : node.attributes) {
    const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value);
    if (body == nullptr) continue;
    const std::span<const ValueId> outer = captured_by(node, **body);
    for (std::size_t i = 0; i < outer.size(); ++i) {
      if (outer[i] == captured) add_demands(**body, (*body)->captures()[i], demands);
    }
  }
}

void add_demands(const Graph& graph, ValueId value, ValueDemands& demands) {
  constexpr int kFirstStateSlot = 5;
  std::vector<ValueId> pending = {value};
  std::unordered_set<ValueId> seen = {value, ValueId::kNone};
  while (!pending.empty()) {
    const ValueId current = pending.back();
    pending.pop_back();
    std::unordered_set<NodeId> entered;
    for (const Use& use : graph.value(current).uses) {
      const Node& node = graph.node(use.node);
      if (use.slot >= node.input_count()) {
        if (entered.insert(use.node).second) add_demands_of_subgraphs(node, current, demands);
        continue;
      }
      demands.positive |= needs_positive(node, use.slot);
      demands.is_recurrent_state |= use.slot >= kFirstStateSlot && takes_time_first(node);
      add_comparison(graph, node, use.slot, demands);
      if (const auto size = size_of_indexed_axis(graph, node, use.slot)) {
        demands.table_size = std::min(*size, demands.table_size.value_or(*size));
      }
      if (!passes_elements_on(node, use.slot)) continue;
      for (const ValueId output : node.outputs) {
        if (seen.insert(output).second) pending.push_back(output);
      }
    }
  }
}

}  // namespace

ValueDemands demands_on(const Graph& graph, ValueId value) {
  ValueDemands demands;
  add_demands(graph, value, demands);
  return demands;
}

std::vector<std::int64_t> elements_that_scale_noise(const Graph& graph, ValueId input, std::int64_t size) {
  if (size == 1 && scales_noise(graph, input)) return {0};
  std::vector<std::int64_t> positions;
  for (const Use& use : graph.value(input).uses) {
    const Node& node = graph.node(use.node);
    if (!node.is("Gather") || use.slot != 0 || !scales_noise(graph, node.output())) continue;
    const std::optional<std::int64_t> index = lone_constant(graph, node.input(1));
    if (index && *index >= -size && *index < size) positions.push_back((*index + size) % size);
  }
  return positions;
}

bool takes_time_first(const Node& node) {
  return (node.is("LSTM") || node.is("GRU") || node.is("RNN")) && node.attributes.get_int("layout", 0) == 0;
}

}  // namespace tindra
