#include "tools/verify/dataflow.hpp"

#include <algorithm>
#include <unordered_set>

#include "runtime/inputs.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// Constants this small are settings, such as a Resize's scales, where larger ones are weights.
constexpr std::int64_t kLargestSetting = 8;

}  // namespace

Dataflow::Dataflow(const Graph& graph)
    : graph_(graph), order_(graph.sorted_nodes()), places_(graph.node_id_limit()), is_data_(graph.value_id_limit()) {
  for (const GraphPort& port : graph.inputs()) {
    is_data_[index_of(port.value)] = !port.fallback;
    by_name_.emplace(port.name, port.value);
  }
  for (std::size_t place = 0; place < order_.size(); ++place) {
    places_[index_of(order_[place])] = place;
    const Node& node = graph.node(order_[place]);
    const bool reads_elements = node.op->def == nullptr || !node.op->def->has(kReadsOnlyShapes);
    const bool makes_data = reads_elements && std::ranges::any_of(node.inputs, [&](ValueId id) { return is_data(id); });
    for (const ValueId id : node.outputs) {
      if (id == ValueId::kNone) continue;
      is_data_[index_of(id)] = makes_data;
      if (!graph.value(id).name.empty()) by_name_.emplace(graph.value(id).name, id);
    }
  }
}

ValueId Dataflow::find(std::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry != by_name_.end() ? entry->second : ValueId::kNone;
}

std::vector<NodeId> Dataflow::nodes_for(std::span<const ValueId> targets, FunctionRef<bool(ValueId)> is_known) const {
  std::unordered_set<NodeId> found;
  std::vector<ValueId> pending(targets.begin(), targets.end());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == ValueId::kNone || is_known(id)) continue;
    const NodeId producer = graph_.value(id).producer;
    if (producer == NodeId::kNone || !found.insert(producer).second) continue;
    pending.insert(pending.end(), graph_.node(producer).inputs.begin(), graph_.node(producer).inputs.end());
  }
  std::vector<NodeId> nodes(found.begin(), found.end());
  std::ranges::sort(nodes, {}, [&](NodeId id) { return places_[index_of(id)]; });
  return nodes;
}

std::vector<Tensor> Dataflow::replay(const ReferenceInterpreter& interpreter, std::span<const NodeId> nodes,
                                     std::span<const ValueId> targets, FunctionRef<Tensor(ValueId)> given,
                                     double jitter) const {
  std::unordered_map<ValueId, std::size_t> reads_left;
  for (const ValueId id : targets) ++reads_left[id];
  for (const NodeId id : nodes) {
    for (const ValueId input : graph_.node(id).inputs) ++reads_left[input];
  }
  std::unordered_map<ValueId, Tensor> made;
  const auto take = [&](ValueId id) {
    if (id == ValueId::kNone) return Tensor();
    const auto entry = made.find(id);
    if (entry == made.end()) return interpreter.held(graph_.constant(id) ? graph_.constant(id) : given(id));
    Tensor tensor = entry->second;
    if (--reads_left[id] == 0) made.erase(entry);
    return tensor;
  };

  for (const NodeId id : nodes) {
    const Node& node = graph_.node(id);
    const bool rounds =
        jitter > 0 && node.op->def != nullptr && !node.op->def->has(kReshapes) && is_data(node.output());
    std::vector<Tensor> arguments;
    for (const ValueId input : node.inputs) {
      Tensor& argument = arguments.emplace_back(take(input));
      // Where the data are integers, it is through the scales that rounding comes in.
      const bool is_scale = node.op->name.starts_with("QLinear");
      if (!rounds || !(is_data(input) || is_scale || argument.size() > kLargestSetting)) continue;
      argument = jittered(argument, jitter, index_of(input));
    }
    const std::vector<Tensor> results = interpreter.run_node(graph_, node, std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] && reads_left.contains(node.outputs[i])) made[node.outputs[i]] = results[i];
    }
  }
  std::vector<Tensor> results(targets.size());
  std::ranges::transform(targets, results.begin(), take);
  return results;
}

std::vector<Tensor> Dataflow::compute(const ReferenceInterpreter& interpreter, const NamedTensors& inputs,
                                      std::span<const ValueId> targets, double jitter) const {
  const std::vector<Tensor> tensors = match_inputs(graph_.inputs(), inputs);
  const auto input = [&](ValueId id) {
    return tensors.at(std::ranges::find(graph_.inputs(), id, &GraphPort::value) - graph_.inputs().begin());
  };
  return replay(interpreter, nodes_for(targets, [](ValueId) { return false; }), targets, input, jitter);
}

std::vector<std::string> Dataflow::labels(std::span<const NodeId> nodes) const {
  std::vector<std::string> names;
  for (const NodeId id : nodes) {
    const Node& node = graph_.node(id);
    const bool makes_data = std::ranges::any_of(node.outputs, [&](ValueId output) { return is_data(output); });
    if (makes_data || (id == nodes.back() && names.empty())) names.emplace_back(label_of(graph_, node));
  }
  return names;
}

}  // namespace tindra
