#include "tools/slow_nodes/rehearsal.hpp"

#include <algorithm>
#include <utility>

#include "base/cancellation.hpp"
#include "base/text.hpp"
#include "fused/operator.hpp"
#include "ops/control/subgraph_shapes.hpp"
#include "ops/evaluate.hpp"
#include "passes/subgraphs.hpp"
#include "runtime/bind/plan_report.hpp"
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
      if (def.flops != nullptr || def.domain == fused::kDomain) ++result.unsized_layers;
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
    place.holder = label_of(graph, node);
    std::vector<TensorInfo> outputs = infer_or_give_up(node, inputs);
    if (node.is("If")) {
      enter_branches(node, inputs, place, outputs);
    } else {
      enter_body(node, inputs, place, outputs);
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

  // One trip stands for all. A Loop's body gets what the node is given, and a Scan's gets slices of some of that.
  void enter_body(const Node& node, const RehearsedValues& inputs, Surroundings place,
                  std::vector<TensorInfo>& outputs) {
    if (!node.attributes.has("body")) return;
    const Graph& body = node.attributes.get_graph("body");
    std::vector<TensorInfo> arguments;
    arguments.reserve(node.inputs.size());
    for (int i = 0; i < node.input_count(); ++i) arguments.push_back({inputs[i].info.type, inputs[i].info.shape});
    std::int64_t trips = kMadeUpSize;
    int carried = 0;
    if (node.is("Loop")) {
      const Tensor& limit = node.input_count() > 0 ? inputs[0].info.constant : Tensor();
      constexpr std::int64_t kEndless = 1 << 30;  // Exporters write a while loop with the largest count there is.
      if (limit && limit.size() == 1 && to_int64s(limit)[0] < kEndless) trips = to_int64s(limit)[0];
      carried = std::max(node.input_count() - 2, 0);
      arguments.resize(2 + carried);
      for (std::size_t i = 0; i < 2 && i < body.inputs().size(); ++i)
        arguments[i] = {i == 0 ? DType::kInt64 : DType::kBool, SymShape(body.inputs()[i].type.shape.size(), 1)};
    } else if (node.is("Scan") && node.op->opset > 8) {
      trips = slice_scanned(node, arguments).value_or(trips);
    }
    place.repeats *= static_cast<double>(trips);
    const std::vector<TensorInfo> results = go_into(node, body, std::move(arguments), inputs, place);
    for (std::size_t i = 0; node.is("Loop") && i < outputs.size() && i + 1 < results.size(); ++i) {
      if (outputs[i].shape || !results[i + 1].shape) continue;
      const TensorInfo last{results[i + 1].type, results[i + 1].shape};
      outputs[i] = std::cmp_less(i, carried) ? last : stacked_info(last, 0, trips);
    }
  }

  // Returns the length of the axis that is scanned.
  static std::optional<std::int64_t> slice_scanned(const Node& scan, std::span<TensorInfo> arguments) {
    const std::int64_t count =
        std::clamp<std::int64_t>(scan.attributes.get_int("num_scan_inputs"), 0, std::ssize(arguments));
    Ints axes = scan.attributes.get_ints("scan_input_axes", {});
    axes.resize(count);
    std::optional<std::int64_t> length;
    for (std::int64_t i = 0; i < count; ++i) {
      TensorInfo& info = arguments.last(count)[i];
      const std::int64_t axis = axes[i] < 0 ? axes[i] + info.rank() : axes[i];
      if (!info.shape || axis < 0 || axis >= info.rank()) continue;
      length = (*info.shape)[axis].constant();
      info.shape->erase(info.shape->begin() + axis);
    }
    return length;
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
