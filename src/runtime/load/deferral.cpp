#include "runtime/load/deferral.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "passes/edits.hpp"
#include "passes/shape_expression.hpp"
#include "passes/simplify.hpp"
#include "passes/subgraphs.hpp"
#include "runtime/load/lowering.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

constexpr std::string_view kDeferred = "Deferred";
constexpr std::int64_t kUsualRank = 6;  // At most.

void infer_deferred(InferContext& context) {
  const Graph& region = region_of(context.node());
  TINDRA_REQUIRE(std::ssize(region.inputs()) == context.input_count() && region.captures().empty() &&
                     std::ssize(region.outputs()) == context.output_count(),
                 kInvalidModel, "a region does not fit its node");
}

// Runs the nodes as they are.
void compute_deferred(ComputeContext& context) {
  SubgraphCall region = context.subgraph("body", context.input_count());
  for (int i = 0; i < context.input_count(); ++i) region.argument(i) = context.input(i);
  const std::span<Tensor> results = region.run();
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, std::move(results[i]));
}

bool reads_open_value(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    const TensorInfo& info = graph.info(id);
    return id != ValueId::kNone && !is_container(info.type) && (!info.shape || info.type == DType::kUnknown);
  });
}

// Whether its results may lack ranks even where its inputs have them.
bool may_hide_ranks(const Node& node) {
  const bool squeezes_all = node.is("Squeeze") && node.input(1) == ValueId::kNone && !node.attributes.has("axes");
  return squeezes_all || (node.op->def->has(kShapeFromData) && node.op->def->has(kAcceptsUnknownRank));
}

bool gains_by_lowering(const Node& node) {
  const OpDef& def = *node.op->def;
  return def.has(kElementwise) || def.flops != nullptr || def.expand != nullptr || has_subgraphs(node);
}

// Nodes get stages that never fall along an edge: odd ones if they are open, and otherwise even ones. The nodes of an
// odd stage can therefore run together.
std::map<int, std::vector<NodeId>> find_regions(const Graph& graph) {
  std::map<int, std::vector<NodeId>> regions;
  std::vector<int> earliest(graph.value_id_limit());  // The first stage that may read a value.
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    int stage = 0;
    for (const ValueId input : node.inputs) {
      if (input != ValueId::kNone) stage = std::max(stage, earliest[index_of(input)]);
    }
    const bool is_open = reads_open_value(graph, node);
    if ((stage % 2 == 1) != is_open) ++stage;
    if (is_open) regions[stage].push_back(id);
    for (const ValueId output : node.outputs) {
      if (output != ValueId::kNone) earliest[index_of(output)] = stage + (is_open && may_hide_ranks(node) ? 1 : 0);
    }
  }
  return regions;
}

// Moves nodes into a graph of their own.
class RegionCutter {
 public:
  explicit RegionCutter(Graph& graph) : graph_(graph) {}

  void cut(std::span<const NodeId> nodes, int opset) {
    for (const NodeId id : nodes) copy_node(graph_.node(id), 0);
    const std::string_view name = label_of(graph_, graph_.node(nodes.front()));
    std::vector<ValueId> made;
    for (const NodeId id : nodes) {
      std::ranges::copy(graph_.node(id).outputs, std::back_inserter(made));
      graph_.remove_node(id);
    }
    std::erase_if(made, [&](ValueId id) {
      return id == ValueId::kNone || (graph_.value(id).uses.empty() && !graph_.value(id).is_output());
    });
    std::vector<GraphPort> outputs(made.size());
    std::ranges::transform(made, outputs.begin(), [&](ValueId id) { return port_for(id); });
    region_->set_inputs(std::move(ports_));
    region_->set_outputs(std::move(outputs));
    graph_.add_node(deferral_operators().type(kInternalDomain, kDeferred, 1), std::move(entering_), std::move(made),
                    {{"body", std::move(region_)}, {"opset", std::int64_t{opset}}}, name);
  }

 private:
  // Loading leaves the Transpose or DequantizeLinear of a weight for its reader to take in, so that must come along.
  static constexpr int kLongestWeightChain = 4;

  bool is_weight(ValueId id, int depth) const {
    if (id == ValueId::kNone || graph_.constant(id)) return true;
    const Node* source = graph_.producer(id);
    return source != nullptr && depth < kLongestWeightChain && !source->op->def->has(kRandom) &&
           !has_subgraphs(*source) &&
           std::ranges::all_of(source->inputs, [&](ValueId input) { return is_weight(input, depth + 1); });
  }

  void copy_node(const Node& node, int depth) {
    std::vector<ValueId> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId id) { return inner(id, depth); });
    std::vector<ValueId> outputs = node.outputs;
    for (ValueId& id : outputs) {
      if (id != ValueId::kNone) id = copies_[id] = region_->add_value(graph_.value(id).name);
    }
    Node& copy = region_->node(region_->add_node(node.op, std::move(inputs), std::move(outputs), node.attributes,
                                                 node.name, node.capture_count));
    for (const std::string_view name : node.absorbed) copy.absorbed.push_back(region_->intern(name));
  }

  ValueId inner(ValueId id, int depth) {
    if (id == ValueId::kNone) return id;
    if (copies_.contains(id)) return copies_[id];
    if (graph_.constant(id)) return copies_[id] = region_->add_constant(graph_.constant(id), graph_.value(id).name);
    if (is_weight(id, depth)) {
      copy_node(*graph_.producer(id), depth + 1);
    } else {
      copies_[id] = region_->add_value(graph_.value(id).name);
      entering_.push_back(id);
      ports_.push_back(port_for(id));
    }
    return copies_[id];
  }

  // It declares the sizes that are constant.
  GraphPort port_for(ValueId id) const {
    GraphPort port{.name = std::string(graph_.value(id).name), .value = copies_.at(id)};
    const std::optional<SymShape>& shape = graph_.info(id).shape;
    port.type.has_shape = shape.has_value();
    for (const Sym size : shape.value_or(SymShape())) port.type.shape.push_back({size.constant().value_or(-1)});
    return port;
  }

  Graph& graph_;
  std::shared_ptr<Graph> region_ = std::make_shared<Graph>();
  std::unordered_map<ValueId, ValueId> copies_;
  std::vector<ValueId> entering_;
  std::vector<GraphPort> ports_;
};

void keep_what_is_read(Graph& graph, NodeId id) {
  Node node = graph.node(id);
  Graph region = region_of(node).clone();
  TINDRA_ASSERT(region.inputs().size() == node.inputs.size() && region.outputs().size() == node.outputs.size());
  const auto kept = [](ValueList& values, const std::vector<GraphPort>& ports, const auto& is_read) {
    std::vector<GraphPort> kept_ports;
    ValueList kept_values;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (!is_read(i)) continue;
      kept_ports.push_back(ports[i]);
      if (values[i] != ValueId::kNone) kept_values.push_back(values[i]);
    }
    values = std::move(kept_values);
    return kept_ports;
  };
  region.set_outputs(
      kept(node.outputs, region.outputs(), [&](std::size_t i) { return !is_unread(graph, node.outputs[i]); }));
  region.remove_dead_code();
  region.set_inputs(
      kept(node.inputs, region.inputs(), [&](std::size_t i) { return !is_unread(region, region.inputs()[i].value); }));
  node.attributes.set("body", std::make_shared<Graph>(compacted(region)));
  graph.remove_node(id);
  graph.add_node(node.op, node.inputs, node.outputs, node.attributes, node.name);
}

void compact_all(Graph& graph) {
  for_each_subgraph(graph, [](Graph& body) { compact_all(body); });
  graph = compacted(graph);
}

}  // namespace

const OpRegistry& deferral_operators() {
  // Never destroyed, since nodes of a static session point into it.
  static const OpRegistry* const registry = [] {
    auto* all = new OpRegistry;
    all->add({kDeferred, 1, "inputs... -> outputs... | body:graph!, opset:int!", infer_deferred, compute_deferred,
              kShapeFromData | kAcceptsUnknownRank, nullptr, kInternalDomain});
    return all;
  }();
  return *registry;
}

bool is_deferred(const Node& node) { return node.is(kInternalDomain, kDeferred); }

void defer_open_nodes(Graph& graph, int opset) {
  // Nearly every graph has none, and sorting it would cost more than this.
  const auto is_worth = [&](NodeId id) {
    return gains_by_lowering(graph.node(id)) && reads_open_value(graph, graph.node(id));
  };
  if (std::ranges::none_of(graph.nodes(), is_worth)) return;
  for (const auto& [stage, nodes] : find_regions(graph)) {
    if (std::ranges::any_of(nodes, is_worth)) RegionCutter(graph).cut(nodes, opset);
  }
  graph.remove_dead_code();
}

Tensor placeholder(DType type, Shape shape) {
  static const std::max_align_t kNothing{};
  return is_plain(type) ? Tensor::borrow(type, std::move(shape), &kNothing) : Tensor(type, std::move(shape));
}

void remove_dead_code_with_regions(Graph& graph) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (const NodeId id : std::vector(order.rbegin(), order.rend())) {
    if (is_dead(graph, graph.node(id))) {
      graph.remove_node(id);
    } else if (is_deferred(graph.node(id))) {
      keep_what_is_read(graph, id);
    }
  }
  graph.remove_dead_code();
}

std::vector<DeclaredType> region_input_types(const Node& deferred, std::span<const Tensor> inputs) {
  const std::vector<GraphPort>& ports = region_of(deferred).inputs();
  TINDRA_ASSERT(ports.size() == inputs.size());
  std::vector<DeclaredType> types(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (is_container(input.type())) {
      types[i].containers = {input.type()};
      continue;
    }
    types[i] = {.element = input.type(), .has_shape = true, .shape = std::vector<DeclaredType::Axis>(input.rank())};
    // Ranks inside may follow from the length of a list of sizes.
    const bool may_be_sizes = input.type() == DType::kInt64 && input.rank() == 1 && input.size() <= kUsualRank;
    const std::vector<DeclaredType::Axis>& declared = ports[i].type.shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (may_be_sizes || (axis < std::ssize(declared) && declared[axis].size >= 0))
        types[i].shape[axis].size = input.shape()[axis];
    }
  }
  return types;
}

Graph prepare_region(const Node& deferred, std::span<const DeclaredType> types, const Machinery& machinery) {
  const int opset = static_cast<int>(std::clamp<std::int64_t>(deferred.attributes.get_int("opset"), 0, kNewestOpset));
  // Compacting gives it symbols of its own.
  Model model{.graph = region_of(deferred).clone(), .metadata = {.opsets = {{"", opset}}}};
  compact_all(model.graph);
  std::vector<GraphPort> ports = model.graph.inputs();
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].type = types[i];
  model.graph.set_inputs(std::move(ports));
  simplify(model,
           {.disabled_rules = machinery.disabled_rules, .threads = machinery.threads, .target = Target::kRuntime});
  // What is still open stays as it is, or a long graph could be prepared once for each of its nodes.
  lower_in_place(model.graph, machinery,
                 {.opset = opset, .disabled_rules = machinery.disabled_rules, .threads = machinery.threads});
  compact_all(model.graph);
  return std::move(model.graph);
}

}  // namespace tindra
