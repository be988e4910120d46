#include "tools/check/check.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "formats/onnx/read/reader.hpp"
#include "graph/declared_type.hpp"
#include "ops/remedies.hpp"
#include "ops/validate.hpp"
#include "passes/standardize.hpp"
#include "runtime/load/model_file.hpp"
#include "runtime/run/inputs.hpp"
#include "tools/annotate.hpp"
#include "tools/check/cut.hpp"
#include "tools/words.hpp"

namespace tindra {
namespace {

struct Deprecation {
  std::string_view op;
  int first_opset;
  int last_opset;
  std::string_view remedy;
};

constexpr std::array<Deprecation, 3> kDeprecations = {{
    {"Upsample", 10, kNewestOpset, "Resize"},
    {"Scatter", 11, kNewestOpset, "ScatterElements"},
    {"GroupNormalization", 18, 20, "opset 21"},
}};

constexpr std::array<std::string_view, 3> kProblemKindNames = {"invalid", "unsupported", "tolerated"};

std::string_view name_of(ProblemKind kind) { return kProblemKindNames[static_cast<std::size_t>(kind)]; }

class Checker {
 public:
  explicit Checker(std::vector<CheckProblem>& problems) : problems_(problems) {}

  void check_operators(const Graph& graph) {
    for_each_node(graph, [&](const Graph& owner, const Node& node) { check_node(owner, node); });
    for (const UnsupportedOperator& op : operators_that_tindra_lacks(graph)) {
      problems_.push_back({ProblemKind::kUnsupported, op.first_node, op.name, "unknown operator " + to_string(op)});
    }
  }

  void check_shapes(Graph& graph) {
    const auto on_failure = [&](const Graph& owner, const Node& node, const Error& error) {
      // The problem names the node already.
      std::string_view message = error.what();
      const std::string subject = describe(owner, node);
      if (message.starts_with(subject)) message.remove_prefix(message.find_first_not_of(": ", subject.size()));
      const bool is_ours = error.code() == ErrorCode::kUnsupported || error.code() == ErrorCode::kLimitExceeded;
      add(is_ours ? ProblemKind::kUnsupported : ProblemKind::kInvalid, owner, &node, std::string(message));
    };
    annotate(graph, {.enter_subgraphs = true, .on_failure = on_failure});
    for_each_node(graph, [&](const Graph& owner, const Node& node) {
      if (node.is("Concat")) check_empty_parts(owner, node);
      for (const ValueId output : node.outputs) {
        const auto declared = owner.declared_types.find(output);
        if (declared == owner.declared_types.end() || owner.value(output).is_output()) continue;
        check_declaration(owner, output, "value", owner.value(output).name, declared->second);
      }
      for (const Attribute& attribute : node.attributes) {
        if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) check_outputs(**body);
      }
    });
    check_outputs(graph);
  }

  void check_defaults(const Graph& graph) {
    for (const GraphPort& port : graph.inputs()) {
      if (!port.fallback || !contradicts(port.type, TensorInfo::of(port.fallback))) continue;
      add(ProblemKind::kInvalid, graph, nullptr,
          fmt::format("the input '{}' is declared as {}, but its initializer is {}", printable(port.name),
                      to_string(port.type), to_string(TensorInfo::of(port.fallback))));
    }
  }

 private:
  void add(ProblemKind kind, const Graph& graph, const Node* node, std::string message) {
    if (node == nullptr) return problems_.push_back({kind, {}, {}, std::move(message)});
    problems_.push_back({kind, std::string(label_of(graph, *node)), node->op->name, std::move(message)});
  }

  void check_node(const Graph& graph, const Node& node) {
    const OpType& op = *node.op;
    if (op.def == nullptr) return;
    check_signature(node, signature_of(*op.def, op.opset),
                    [&](const std::string& fault) { add(ProblemKind::kInvalid, graph, &node, fault); });
    if (const auto* kernel = std::get_if<Ints>(node.attributes.find("kernel_shape"));
        kernel != nullptr && kernel->empty()) {
      add(ProblemKind::kTolerated, graph, &node, "the attribute 'kernel_shape' is an empty list");
    }
    // The only operator whose optional inputs come before a list, so that they must be written even if empty.
    if (node.is("Loop") && node.input_count() < 2) {
      add(ProblemKind::kTolerated, graph, &node, "the operator has at least 2 inputs, though both may be empty");
    }
    if (op.def->has(kNonStandard)) {
      add(ProblemKind::kTolerated, graph, &node, fmt::format("ONNX does not have the operator in opset {}", op.opset));
    }
    if (const auto* pads = std::get_if<Ints>(node.attributes.find("pads"));
        pads != nullptr && has_pads_beside_auto_pad(node) && std::ranges::count(*pads, 0) < std::ssize(*pads)) {
      add(ProblemKind::kTolerated, graph, &node, "'pads' and 'auto_pad' should not be used together");
    }
    for (const Deprecation& old : kDeprecations) {
      if (!node.is(old.op) || op.opset < old.first_opset || op.opset > old.last_opset) continue;
      add(ProblemKind::kTolerated, graph, &node,
          fmt::format("the operator is deprecated in opset {}. Use {}", op.opset, old.remedy));
    }
  }

  void check_empty_parts(const Graph& graph, const Node& concat) {
    for (const int slot : stray_empty_parts(graph, concat)) {
      add(ProblemKind::kTolerated, graph, &concat,
          fmt::format("its empty input {} is {}, which does not fit the others", slot,
                      to_string(graph.info(concat.input(slot)))));
    }
  }

  void check_outputs(const Graph& graph) {
    for (const GraphPort& port : graph.outputs()) check_declaration(graph, port.value, "output", port.name, port.type);
  }

  // Tindra goes by what is computed, but other runtimes refuse the model or believe the declaration.
  void check_declaration(const Graph& graph, ValueId id, std::string_view role, std::string_view name,
                         const DeclaredType& declared) {
    if (!contradicts(declared, graph.info(id))) return;
    add(ProblemKind::kTolerated, graph, graph.producer(id),
        fmt::format("the {} '{}' is declared as {}, but is {}", role, printable(name), to_string(declared),
                    to_string(graph.info(id))));
  }

  std::vector<CheckProblem>& problems_;
};

bool has_kind(const CheckReport& report, ProblemKind kind) {
  return std::ranges::find(report.problems, kind, &CheckProblem::kind) != report.problems.end();
}

bool runs(const CheckReport& report) {
  return !has_kind(report, ProblemKind::kInvalid) && !has_kind(report, ProblemKind::kUnsupported);
}

void add_advice(const Graph& graph, CheckReport& report) {
  const std::vector<UnsupportedOperator> lacking = operators_that_tindra_lacks(graph);
  if (lacking.empty()) return;
  const Remedy remedy = remedy_for(lacking);
  report.advice.emplace_back(remedy.advice);
  if (!remedy.may_be_cut_off || has_kind(report, ProblemKind::kInvalid)) return;
  if (const std::optional<SupportedPart> part = find_supported_part(graph)) {
    report.advice.push_back(fmt::format(
        "To cut those operators off and do their work yourself, run: tindra extract {} part.onnx "
        "--inputs={} --outputs={}",
        shell_word(report.model), shell_word(join(part->inputs, ",")), shell_word(join(part->outputs, ","))));
  }
}

}  // namespace

CheckReport check(const ModelSource& source, const ShapeChoices& shapes) {
  source.is_file() ? verify_checksums(source.path()) : verify_checksums(source.bytes());
  std::vector<Problem> found;
  Model model = source.read({.problems = &found});
  CheckReport report{source.label(), {}, model.warnings};
  for (Problem& problem : found) {
    report.problems.push_back({problem.tolerated ? ProblemKind::kTolerated : ProblemKind::kInvalid,
                               std::move(problem.node), std::move(problem.op), std::move(problem.message)});
  }
  Checker checker(report.problems);
  checker.check_defaults(model.graph);
  checker.check_operators(model.graph);
  add_advice(model.graph, report);
  Graph graph = model.graph.clone();
  fix_input_axes(graph, shapes);
  checker.check_shapes(graph);
  if (runs(report)) report.slow = find_slow_nodes(source, model.graph, shapes, {});
  std::ranges::stable_sort(report.problems, {}, &CheckProblem::kind);
  return report;
}

std::string to_text(const CheckReport& report) {
  std::string text = report.slow ? to_text(*report.slow) : "";
  if (report.passed()) return text + fmt::format("{}: no problems\n", printable(report.model));
  for (const CheckProblem& problem : report.problems) {
    text += fmt::format("{}: ", name_of(problem.kind));
    if (!problem.op.empty() || !problem.node.empty()) {
      text += fmt::format("node '{}' ({}): ", printable(problem.node), printable(problem.op));
    }
    text += printable(problem.message) + '\n';
  }
  for (const std::string& advice : report.advice) text += fmt::format("advice: {}\n", printable(advice));
  return text + fmt::format("{}: {} problem{}{}\n", printable(report.model), report.problems.size(),
                            report.problems.size() == 1 ? "" : "s",
                            runs(report) ? ". Tindra runs this model, but other runtimes may refuse it" : "");
}

Json to_json(const CheckReport& report) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json problems = Json::array();
  for (const CheckProblem& problem : report.problems) {
    problems.push_back({{"kind", name_of(problem.kind)},
                        {"node", or_null(problem.node)},
                        {"operator", or_null(problem.op)},
                        {"message", problem.message}});
  }
  Json json = {{"model", report.model}, {"passed", report.passed()}, {"problems", problems}, {"advice", report.advice}};
  add_slow_nodes(json, report.slow);
  json["warnings"] = report.warnings;
  return json;
}

}  // namespace tindra
