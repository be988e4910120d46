#include "tools/inspect/inspect.hpp"

#include <algorithm>
#include <map>

#include "formats/onnx/read/reader.hpp"
#include "formats/onnx/stored_form.hpp"
#include "ops/ml/ml.hpp"
#include "tools/annotate.hpp"
#include "tools/inputs/inputs.hpp"

namespace tindra {
namespace {

void count_tensor(const Tensor& tensor, InspectReport& report) {
  if (!tensor) return;
  if (tensor.type() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) report.weight_bytes += text.size();
    return;
  }
  report.weight_bytes += stored_size(tensor.type(), tensor.size());
  if (tensor.type() != DType::kInt64 && tensor.type() != DType::kBool) report.parameters += tensor.size();
}

// Before anything is inferred, the only constants are those that the file stores.
void count_weights(const Graph& graph, InspectReport& report) {
  for (const GraphPort& port : graph.inputs()) count_tensor(port.fallback, report);
  for (std::size_t i = 0; i < graph.value_id_limit(); ++i)
    count_tensor(graph.constant(static_cast<ValueId>(i)), report);
  for (const NodeId id : graph.nodes()) {
    for (const Attribute& attribute : graph.node(id).attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) count_tensor(*tensor, report);
      // Classical models keep their weights in lists.
      if (graph.node(id).op->domain == kMlDomain && std::holds_alternative<Floats>(attribute.value))
        count_tensor(list_as_tensor(&attribute.value), report);
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) count_weights(**body, report);
    }
  }
}

// Absent unless the inputs' shapes decide it.
std::optional<Sym> flops_of(const Graph& graph, const Node& node) {
  // The shape rule has not vouched for such inputs, even if the outputs are known from declarations.
  const auto is_untyped = [&](ValueId id) { return id != ValueId::kNone && graph.info(id).type == DType::kUnknown; };
  if (!fits_signature(node) || std::ranges::any_of(node.inputs, is_untyped)) return std::nullopt;
  std::vector<TensorInfo> outputs;
  outputs.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) outputs.push_back(graph.info(output));
  // Arithmetic on shapes is done before the run.
  if (!outputs.empty() && (outputs[0].constant || !outputs[0].symbolic.empty())) return 0;
  const Sym flops = count_flops(node, input_infos(graph, node), outputs);
  return flops.is_known() && depends_only_on_inputs(flops) ? std::optional(flops) : std::nullopt;
}

FlopCount to_flop_count(Sym flops) { return {flops.constant(), flops.is_known() ? to_string(flops) : ""}; }

void count_operators(const Graph& graph, InspectReport& report) {
  struct Tally {
    std::int64_t nodes = 0;
    Sym flops;
  };
  std::map<std::string, Tally> tallies;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    Tally& tally = tallies[node.op->domain.empty() ? node.op->name : node.op->domain + '.' + node.op->name];
    ++tally.nodes;
    if (const std::optional<Sym> flops = &owner == &graph ? flops_of(graph, node) : std::nullopt) {
      tally.flops = tally.flops + *flops;
    } else {
      ++report.uncounted_nodes;
    }
  });
  Sym total;
  for (const auto& [name, tally] : tallies) {
    report.operators.push_back({name, tally.nodes, to_flop_count(tally.flops)});
    report.nodes += tally.nodes;
    total = total + tally.flops;
  }
  report.flops = to_flop_count(total);
  std::ranges::stable_sort(report.operators, std::greater(), &OperatorCount::nodes);
}

InspectedPlan plan_of(const Session& session, const Model& model, const InspectOptions& options) {
  const Inputs inputs = make_inputs(model, {.shapes = options.shapes});
  InspectedPlan plan{describe_plan(session, inputs.tensors)};
  for (const Port& port : session.inputs()) {
    const auto fed = inputs.tensors.find(port.name);
    if (fed != inputs.tensors.end()) plan.input_shapes.emplace_back(port.name, fed->second.shape());
  }
  return plan;
}

}  // namespace

InspectReport inspect(const ModelSource& source, const InspectOptions& options) {
  std::vector<Problem> problems;
  Model model = source.read({.problems = &problems});
  Graph& graph = model.graph;
  InspectReport report{.model = source.label(), .metadata = model.metadata, .warnings = model.warnings};
  if (options.plan) {
    const Session session = source.open_to_plan(options.session);
    report.plan = plan_of(session, model, options);
    for (const std::string& warning : session.warnings()) {
      if (std::ranges::count(report.warnings, warning) == 0) report.warnings.push_back(warning);
    }
  }
  count_weights(graph, report);

  // The first fault is worth a line here. Listing them all is for check().
  std::string fault;
  const auto invalid = std::ranges::find(problems, false, &Problem::tolerated);
  if (invalid != problems.end()) fault = invalid->message;
  const auto on_failure = [&](const Graph&, const Node&, const Error& error) {
    if (fault.empty()) fault = error.what();
  };
  const Graph as_read = graph.clone();
  fix_input_axes(graph, options.shapes);
  annotate(graph, {.symbols = {.equal_names_are_equal = true}, .trust_declared_types = true, .on_failure = on_failure});
  if (!fault.empty()) report.warnings.push_back(fault + ". `tindra check` lists every problem");

  report.inputs = graph.inputs();
  report.outputs = graph.outputs();
  for (GraphPort& port : report.outputs) port.type = best_known_type(graph.info(port.value), port.type);
  count_operators(graph, report);
  report.unsupported = operators_that_tindra_lacks(graph);
  if (fault.empty() && report.unsupported.empty())
    report.slow = find_slow_nodes(source, as_read, options.shapes, options.session);
  return report;
}

}  // namespace tindra
