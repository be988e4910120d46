#include "tools/slow_nodes/rehearsal.hpp"

#include <algorithm>
#include <utility>

#include "base/cancellation.hpp"
#include "base/text.hpp"
#include "fused/operator.hpp"
#include "ops/evaluate.hpp"
#include "ops/validate.hpp"
#include "passes/subgraphs.hpp"
#include "runtime/bind/plan_report.hpp"
#include "runtime/load/deferral.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/slow_nodes/offer.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kMadeUpSize = 64;  // For a size or a number of trips that data decides.
constexpr double kMostComputedElements = 1 << 16;

struct RehearsedValue {
  TensorInfo info;
  bool is_known_at_bind = false;  // It follows from shapes alone. Otherwise the back ends do not see its elements.
};
using RehearsedValues = std::vector<RehearsedValue>;

// Where a graph is, and how often one run enters it.
struct Surroundings {
  std::string_view holder;
  double repeats = 1;
};

double elements_of(const TensorInfo& info) {
  double count = info.shape ? 1 : 0;
  for (const Sym size : info.shape.value_or(SymShape())) count *= static_cast<double>(size.constant().value_or(0));
  return count;
}

bool is_sized(const TensorInfo& info) { return info.type != DType::kUnknown && info.fixed_shape(); }

TensorInfo with_made_up_sizes(TensorInfo info) {
  info.symbolic.clear();
  if (!info.shape) return info;
  for (Sym& size : *info.shape) size = size.constant().value_or(kMadeUpSize);
  return info;
}

std::vector<const TensorInfo*> infos_of(const Node& node, const RehearsedValues& values) {
  std::vector<const TensorInfo*> infos;
  infos.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    infos.push_back(node.inputs[i] != ValueId::kNone ? &values[i].info : nullptr);
  return infos;
}

// Sizes that were made up need not suit a node, so its failure says nothing of the model.
std::vector<TensorInfo> infer_or_give_up(const Node& node, const RehearsedValues& inputs) {
  try {
    return infer_node(node, infos_of(node, inputs));
  } catch (const Error&) {
    return std::vector<TensorInfo>(node.outputs.size());
  }
}

// Later shapes may hang on the elements of small values.
void compute_if_cheap(const Node& node, const RehearsedValues& inputs, std::vector<TensorInfo>& outputs) {
  const auto is_large = [](const TensorInfo& info) { return elements_of(info) > kMostComputedElements; };
  std::vector<Tensor> tensors;
  for (const TensorInfo* info : infos_of(node, inputs)) {
    if (info != nullptr && (!info->constant || is_large(*info))) return;
    tensors.push_back(info != nullptr ? info->constant : Tensor());
  }
  if (node.op->def->has(kRandom) || !outputs[0].shape || std::ranges::any_of(outputs, is_large)) return;
  try {
    const std::vector<Tensor> results = evaluate_node(node, tensors);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i]) outputs[i] = TensorInfo::of(results[i]);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the shapes alone will do.
  }
}

bool is_layer(const Node& node) { return node.op->def->flops != nullptr || node.op->def->domain == fused::kDomain; }

// `arguments` are those of the body.
double trips_of(const Node& node, const RehearsedValues& inputs, std::span<const TensorInfo> arguments) {
  constexpr double kEndless = 1 << 30;  // Exporters write a while loop with the largest count there is.
  double trips = kEndless;
  if (node.is("Loop") && node.input_count() > 0 && inputs[0].info.constant.size() == 1) {
    trips = to_doubles(inputs[0].info.constant)[0];
  } else if (node.is("Scan") && !arguments.empty() && elements_of(arguments.back()) > 0) {
    trips = elements_of(inputs[node.input_count() - 1].info) / elements_of(arguments.back());
  }
  return trips < kEndless ? std::max(trips, 0.0) : kMadeUpSize;
}

class Rehearser {
 public:
  explicit Rehearser(const Machinery& machinery) : machinery_(machinery) {}

  // `given` has the graph's inputs and then its captures.
  std::vector<TensorInfo> go_through(const Graph& graph, std::vector<TensorInfo> given, const Surroundings& place) {
    RehearsedValues values(graph.value_id_limit());
    const Program program(graph);
    for (std::size_t i = 0; i < given.size(); ++i) values[index_of(program.inputs()[i])] = {std::move(given[i])};
    const auto value_of = [&](ValueId id) {
      return id == ValueId::kNone || graph.constant(id) ? RehearsedValue{graph.info(id), true} : values[index_of(id)];
    };
    for (const NodeId id : graph.nodes()) {
      throw_if_stopped();
      const Node& node = graph.node(id);
      RehearsedValues inputs(node.inputs.size());
      std::ranges::transform(node.inputs, inputs.begin(), value_of);
      RehearsedValues outputs =
          has_subgraphs(node) ? enter(graph, node, inputs, place) : judge(graph, id, inputs, place);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i] != ValueId::kNone) values[index_of(node.outputs[i])] = std::move(outputs[i]);
      }
    }
    std::vector<TensorInfo> results;
    for (const GraphPort& port : graph.outputs()) results.push_back(value_of(port.value).info);
    return results;
  }

  Rehearsal result;

 private:
  RehearsedValues judge(const Graph& graph, NodeId id, RehearsedValues inputs, const Surroundings& place) {
    const Node& node = graph.node(id);
    const OpDef& def = *node.op->def;
    std::vector<TensorInfo> outputs = infer_or_give_up(node, inputs);
    if (outputs.empty()) return {};
    compute_if_cheap(node, inputs, outputs);
    std::ranges::transform(outputs, outputs.begin(), with_made_up_sizes);
    const bool is_done_at_bind = def.has(kReadsOnlyShapes) ||
                                 (!def.has(kRandom) && std::ranges::all_of(inputs, &RehearsedValue::is_known_at_bind));
    const auto is_unsized = [](const TensorInfo* info) {
      return info != nullptr && !is_container(info->type) && !is_sized(*info);
    };
    if (!is_sized(outputs[0]) || std::ranges::any_of(infos_of(node, inputs), is_unsized)) {
      if (is_layer(node)) ++result.unsized_layers;
    } else if (!is_done_at_bind && !def.has(kReshapes) && elements_of(outputs[0]) > 0) {
      for (RehearsedValue& input : inputs) {
        if (!input.is_known_at_bind) input.info.constant = {};
      }
      offer(graph, id, inputs, outputs, place);
    }
    RehearsedValues results;
    for (TensorInfo& info : outputs) results.push_back({std::move(info), is_done_at_bind});
    return results;
  }

  // Why binding would not get as far as asking the back ends. Empty if it would.
  static std::string_view why_not_offered(const Graph& graph, const Node& node, const RehearsedValues& inputs) {
    const auto is_object = [](const TensorInfo* info) { return info != nullptr && !is_plain(info->type); };
    if (std::ranges::any_of(infos_of(node, inputs), is_object)) return "it works on text or sequences";
    // A value that binding computes and the rehearsal does not would pass for data.
    const auto is_skipped = [](const RehearsedValue& input) {
      return input.is_known_at_bind && input.info.shape && !input.info.constant;
    };
    const std::vector<TensorInfo> outputs = infer_or_give_up(node, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == ValueId::kNone || (i > 0 && graph.value(node.outputs[i]).uses.empty())) continue;
      if (node.op->def->has(kShapeFromData) || (!is_sized(outputs[i]) && std::ranges::none_of(inputs, is_skipped)))
        return "data decides the shape of its result";
    }
    return {};
  }

  void offer(const Graph& graph, NodeId id, const RehearsedValues& inputs, std::span<const TensorInfo> outputs,
             const Surroundings& place) {
    const Node& node = graph.node(id);
    const std::vector<const TensorInfo*> infos = infos_of(node, inputs);
    double elements = 0;
    for (const TensorInfo& output : outputs) elements += elements_of(output);
    for (const RehearsedValue& input : inputs) elements += input.is_known_at_bind ? 0 : elements_of(input.info);
    const auto flops = static_cast<double>(count_flops(node, infos, outputs).constant().value_or(0));

    std::string_view reason = why_not_offered(graph, node, inputs);
    const OfferOutcome outcome = reason.empty() ? offer_to_backends(node, infos, outputs, machinery_) : OfferOutcome();
    const double operations = place.repeats * std::max({flops, elements, outcome.flops});
    result.operations += operations;
    if (outcome.is_taken) return;
    if (reason.empty()) reason = node.is_excluded ? kExcludedReason : "no tuned kernel takes it";
    const auto show = [](const TensorInfo* info) { return info != nullptr ? to_string(*info) : "none"; };
    result.on_reference.push_back({report_of(graph, Step{.node = id}).nodes, node.op->name, join(infos, ", ", show),
                                   std::string(place.holder), std::string(reason), operations});
  }

  RehearsedValues enter(const Graph& graph, const Node& node, const RehearsedValues& inputs, Surroundings place) {
    if (is_deferred(node)) return enter_region(node, inputs, place);
    place.holder = label_of(graph, node);
    std::vector<TensorInfo> outputs = infer_or_give_up(node, inputs);
    if (node.is("If")) {
      enter_branches(node, inputs, place, outputs);
    } else {
      enter_body(node, inputs, place);
    }
    RehearsedValues results;
    for (TensorInfo& info : outputs) results.push_back({with_made_up_sizes(std::move(info))});
    return results;
  }

  std::vector<TensorInfo> go_into(const Node& node, const Graph& body, std::vector<TensorInfo> arguments,
                                  const RehearsedValues& inputs, const Surroundings& place) {
    arguments.resize(body.inputs().size());
    for (const ValueId captured : captured_by(node, body))
      arguments.push_back(inputs[std::ranges::find(node.inputs, captured) - node.inputs.begin()].info);
    return go_through(body, std::move(arguments), place);
  }

  void enter_branches(const Node& node, const RehearsedValues& inputs, const Surroundings& place,
                      std::vector<TensorInfo>& outputs) {
    const Tensor& condition = inputs[0].info.constant;
    const bool is_decided = condition && condition.type() == DType::kBool && condition.size() == 1;
    const bool usual = !is_decided || condition.values<bool>()[0];
    for (const bool truth : {!usual, usual}) {
      if (truth != usual && is_decided && inputs[0].is_known_at_bind) continue;
      const std::vector<TensorInfo> results =
          go_into(node, node.attributes.get_graph(truth ? "then_branch" : "else_branch"), {}, inputs, place);
      for (std::size_t i = 0; i < std::min(results.size(), outputs.size()); ++i) {
        if (is_sized(results[i])) outputs[i] = results[i];
      }
    }
  }

  // One trip stands for all.
  void enter_body(const Node& node, const RehearsedValues& inputs, Surroundings place) {
    if (!node.attributes.has("body")) return;
    const std::vector<const TensorInfo*> infos = infos_of(node, inputs);
    std::vector<TensorInfo> arguments;
    try {
      if (node.op->def->body_inputs != nullptr) arguments = node.op->def->body_inputs(InferContext(node, infos, {}));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the body's layers then count as unsized.
    }
    std::ranges::transform(arguments, arguments.begin(), with_made_up_sizes);
    place.repeats *= trips_of(node, inputs, arguments);
    go_into(node, node.attributes.get_graph("body"), std::move(arguments), inputs, place);
  }

  // A run prepares the region for the types and ranks that enter it, and so does this.
  RehearsedValues enter_region(const Node& node, const RehearsedValues& inputs, const Surroundings& place) {
    std::vector<TensorInfo> arguments;
    std::vector<Tensor> placeholders;
    for (const RehearsedValue& input : inputs) {
      const TensorInfo& info = arguments.emplace_back(input.info);
      if (is_sized(info) || is_container(info.type))
        placeholders.push_back(placeholder(info.type, info.fixed_shape().value_or(Shape{0})));
    }
    std::optional<Graph> prepared;
    try {
      if (placeholders.size() == inputs.size())
        prepared = prepare_region(node, region_input_types(node, placeholders), machinery_);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
    }
    if (!prepared) {
      for_each_node(region_of(node),
                    [&](const Graph&, const Node& inner) { result.unsized_layers += is_layer(inner) ? 1 : 0; });
      return RehearsedValues(node.outputs.size());
    }
    RehearsedValues results;
    for (TensorInfo& info : go_through(*prepared, std::move(arguments), place)) results.push_back({std::move(info)});
    return results;
  }

  const Machinery& machinery_;
};

}  // namespace

Rehearsal rehearse(const Graph& prepared, std::vector<TensorInfo> inputs, const Machinery& machinery) {
  Rehearser rehearser(machinery);
  std::ranges::transform(inputs, inputs.begin(), with_made_up_sizes);
  rehearser.go_through(prepared, std::move(inputs), {});
  return std::move(rehearser.result);
}

}  // namespace tindra
