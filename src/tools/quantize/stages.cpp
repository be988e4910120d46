#include "tools/quantize/stages.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "base/error.hpp"
#include "graph/declared_type.hpp"
#include "runtime/load/load.hpp"

namespace tindra::quantizing {
namespace {

constexpr std::int64_t kMostStages = 32;

std::string port_name(ValueId id) { return fmt::format("value {}", index_of(id)); }

}  // namespace

Stages::Stages(const Model& model, const std::vector<Layer>& layers, const std::set<ValueId>& wanted, int threads)
    : model_(model), wanted_(wanted), threads_(threads), stage_of_(model.graph.node_id_limit()) {
  divide(layers);
  for (const ValueId id : wanted) {
    const NodeId producer = model.graph.value(id).producer;
    if (producer != NodeId::kNone) stages_[stage_of(producer)].outputs.insert(id);
  }
  const std::vector<bool> is_after_layer = find_values_after_layers(model.graph, layers);
  for (std::size_t stage = count(); stage-- > 0;) {
    connect(stage, is_after_layer);
    stages_[stage].session = open(model, stage);
  }
}

// A stage starts at a layer, so that each layer stays with its bias and its activation.
void Stages::divide(const std::vector<Layer>& layers) {
  std::set<NodeId> layer_nodes;
  for (const Layer& layer : layers) {
    for (const WeightUse& use : layer.uses) layer_nodes.insert(use.node);
  }
  const std::int64_t per_stage = std::max<std::int64_t>(ceil_div(std::ssize(layer_nodes), kMostStages), 1);
  std::int64_t seen = 0;
  std::size_t stage = 0;
  for (const NodeId id : model_.graph.sorted_nodes()) {
    if (layer_nodes.contains(id)) stage = seen++ / per_stage;
    stage_of_[index_of(id)] = stage;
  }
  stages_.resize(stage + 1);
}

// Only activations pass between stages. Each works out sizes and masks again, since it needs to know what they are.
void Stages::connect(std::size_t stage, const std::vector<bool>& is_after_layer) {
  const Graph& graph = model_.graph;
  std::set<ValueId> seen = stages_[stage].outputs;
  for (std::vector<ValueId> open(seen.begin(), seen.end()); !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (graph.constant(id)) continue;
    const NodeId producer = graph.value(id).producer;
    const bool is_handed_on = producer != NodeId::kNone && stage_of(producer) < stage && is_after_layer[index_of(id)] &&
                              graph.info(id).type == DType::kFloat32;
    if (is_handed_on) stages_[stage_of(producer)].outputs.insert(id);
    if (is_handed_on || producer == NodeId::kNone) {
      stages_[stage].inputs.insert(id);
      last_reader_.emplace(id, stage);
      continue;
    }
    for (const ValueId input : graph.node(producer).inputs) {
      if (input != ValueId::kNone && seen.insert(input).second) open.push_back(input);
    }
  }
}

std::optional<Session> Stages::open(const Model& edited, std::size_t stage) const {
  if (stages_[stage].outputs.empty()) return std::nullopt;
  Model part = edited.clone();
  Graph& graph = part.graph;
  std::vector<GraphPort> inputs;
  for (const ValueId id : stages_[stage].inputs) {
    const auto own = std::ranges::find(graph.inputs(), id, &GraphPort::value);
    GraphPort& port = inputs.emplace_back(
        own != graph.inputs().end() ? *own : GraphPort{.value = id, .type = to_declared_type(model_.graph.info(id))});
    port.name = port_name(id);
    for (DeclaredType::Axis& axis : port.type.shape) axis.name.clear();
    if (const Node* producer = graph.producer(id)) {
      const auto slot = static_cast<int>(std::ranges::find(producer->outputs, id) - producer->outputs.begin());
      graph.set_output(graph.value(id).producer, slot, graph.add_value());
    }
  }
  std::vector<GraphPort> outputs;
  outputs.reserve(stages_[stage].outputs.size());
  for (const ValueId id : stages_[stage].outputs) outputs.push_back({.name = port_name(id), .value = id});
  graph.set_inputs(std::move(inputs));
  graph.set_outputs(std::move(outputs));
  graph.remove_dead_code();
  return open_session(std::move(part), {.threads = threads_});
}

Values Stages::start(const NamedTensors& inputs) const {
  Values values;
  for (const GraphPort& port : model_.graph.inputs()) {
    const auto given = inputs.find(port.name);
    if (given != inputs.end() || port.fallback)
      values[port.value] = given != inputs.end() ? given->second : port.fallback;
  }
  return values;
}

void Stages::run(std::size_t stage, Values& values, const Session* other) const {
  const Stage& own = stages_[stage];
  if (!own.session) return;
  NamedTensors inputs;
  for (const ValueId id : own.inputs) {
    if (const auto found = values.find(id); found != values.end()) inputs[port_name(id)] = found->second;
  }
  std::vector<Tensor> results = (other != nullptr ? *other : *own.session).run(inputs);
  auto result = results.begin();
  for (const ValueId id : own.outputs) values[id] = std::move(*result++);
}

void Stages::show_calibration(Samples& samples, std::string_view phase, const Progress& progress, Show show) const {
  for (std::int64_t i = 0; i < samples.calibration_count(); ++i) {
    tell(progress, phase, i, samples.calibration_count());
    samples.with_calibration_sample(i, [&](const NamedTensors& inputs) { show_values(inputs, show); });
  }
}

void Stages::show_values(const NamedTensors& inputs, Show show) const {
  Values values = start(inputs);
  for (const auto& [id, tensor] : values) {
    if (wanted_.contains(id)) show(id, tensor);
  }
  for (std::size_t stage = 0; stage < count(); ++stage) {
    run(stage, values);
    for (const ValueId id : stages_[stage].outputs) {
      if (wanted_.contains(id)) show(id, values.at(id));
    }
    forget(stage, values, {});
  }
}

void Stages::forget(std::size_t stage, Values& values, const std::set<ValueId>& kept) const {
  std::erase_if(values, [&](const auto& value) {
    const auto reader = last_reader_.find(value.first);
    return (reader == last_reader_.end() || reader->second <= stage) && !kept.contains(value.first);
  });
}

}  // namespace tindra::quantizing
