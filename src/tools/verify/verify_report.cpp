#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "tensor/shape.hpp"
#include "tools/table.hpp"
#include "tools/tensor_summary.hpp"
#include "tools/verify/verify.hpp"

namespace tindra {
namespace {

constexpr std::size_t kMostNodesShown = 24;
constexpr std::size_t kMostLayersShown = 10;
constexpr std::size_t kMostNodesOfLayer = 3;

const char* outcome_name(Outcome outcome) {
  if (outcome == Outcome::kPassed) return "passed";
  return outcome == Outcome::kFailed ? "failed" : "inconclusive";
}

std::string worst_text(const WorstElement& worst) {
  return worst.error == 0 ? "0" : fmt::format("{:.1e} at {}", worst.error, to_string(worst.position));
}

std::string output_text(const OutputCheck& output) {
  const Agreement& agreement = output.agreement;
  const Difference& difference = agreement.difference;
  const std::string title = fmt::format("  {}: {} {}, {}\n", printable(output.name), name_of(output.actual.type()),
                                        to_string(output.actual.shape()), outcome_name(output.outcome));
  if (!difference.mismatch.empty()) return fmt::format("{}    {}\n", title, difference.mismatch);
  Table table("llll");
  if (difference.unequal == 0 || difference.finite == 0 || difference.unmatched() > 0) {
    table.add_row({"unequal", fmt::format("{} of {} elements", difference.unequal, difference.elements)});
  } else {
    table.add_row({"largest error", worst_text(difference.absolute), "relative L2",
                   fmt::format("{:.1e}", difference.relative_l2)});
    table.add_row(
        {"largest relative", worst_text(difference.relative), "cosine", fmt::format("{:.9f}", difference.cosine)});
    std::vector<std::string> row = {"decimals that agree",
                                    agreement.decimals ? std::to_string(*agreement.decimals) : "none"};
    if (const std::optional<TopAgreement>& top = agreement.top) {
      row.push_back(fmt::format("top-1, top-{}", top->k));
      row.push_back(fmt::format("{:.4g}%, {:.4g}%", 100 * top->first, 100 * top->overlap));
    }
    table.add_row(std::move(row));
  }
  if (agreement.nans + agreement.infinities + difference.unmatched() > 0) {
    table.add_row({"NaN", fmt::format("{} ({} unmatched)", agreement.nans, difference.nan_mismatches), "infinite",
                   fmt::format("{} ({} unmatched)", agreement.infinities, difference.infinity_mismatches)});
  }
  if (difference.unmatched() > 0) table.add_row({"first unmatched", to_string(difference.first_unmatched.position)});
  return title + table.text("    ");
}

std::string nodes_text(std::span<const std::string> nodes, std::size_t most = kMostNodesShown) {
  const std::size_t shown = std::min(nodes.size(), most);
  return join(nodes.first(shown)) + (shown < nodes.size() ? fmt::format(" and {} more", nodes.size() - shown) : "");
}

std::string divergence_text(const VerifyReport& report) {
  const CaseCheck& check = report.deciding_case();
  if (!check.divergence) return {};
  const StepError& step = check.steps[check.divergence->step];
  Table table("ll");
  table.add_row({"nodes", nodes_text(step.nodes)});
  if (check.divergence->other_nodes != step.nodes)
    table.add_row({"against", nodes_text(check.divergence->other_nodes)});
  table.add_row({"kernel", step.kernel});
  table.add_row({"tensor", step.value});
  if (!report.saved_case.empty()) table.add_row({"saved in", report.saved_case.string()});
  return fmt::format("First divergence, at step {} of {}\n{}\n", check.divergence->step + 1, check.steps.size(),
                     table.text("  "));
}

std::string ranked_layers_text(const VerifyReport& report) {
  Table table("rl");
  for (const LayerError& layer : std::span(report.layers).first(std::min(report.layers.size(), kMostLayersShown)))
    table.add_row({fmt::format("{:.1e}", layer.error), nodes_text(layer.nodes, kMostNodesOfLayer)});
  const std::string saved = report.saved_case.empty()
                                ? ""
                                : fmt::format("The step where the error grows the most is saved in {}\n",
                                              printable(report.saved_case.string()));
  return fmt::format("Layers by the error that each adds, of {}\n{}{}\n", report.layers.size(), table.text("  "),
                     saved);
}

Json ranked_layers_json(const VerifyReport& report) {
  Json layers = Json::array();
  for (const LayerError& layer : report.layers)
    layers.push_back({{"nodes", layer.nodes}, {"tensor", layer.value}, {"error", layer.error}});
  return layers;
}

Json divergence_json(const CaseCheck& check) {
  if (!check.divergence) return nullptr;
  const Divergence& divergence = *check.divergence;
  const StepError& step = check.steps[divergence.step];
  return {{"nodes", step.nodes},          {"other_nodes", divergence.other_nodes},
          {"tensor", step.value},         {"kernel", step.kernel},
          {"step", divergence.step},      {"error", divergence.error},
          {"allowed", divergence.allowed}};
}

Json outputs_json(const CaseCheck& check) {
  Json outputs = Json::array();
  for (const OutputCheck& output : check.outputs) {
    Json json = {{"name", output.name},
                 {"type", name_of(output.actual.type())},
                 {"shape", output.actual.shape()},
                 {"verdict", outcome_name(output.outcome)},
                 {"reason", output.reason}};
    json.update(to_json(output.agreement));
    outputs.push_back(std::move(json));
  }
  return outputs;
}

}  // namespace

std::string headline(const VerifyReport& report) {
  const std::string model = printable(report.model);
  const std::string baseline = printable(report.baseline);
  const CaseCheck& check = report.deciding_case();
  if (check.outcome == Outcome::kPassed) return fmt::format("Passed: {} agrees with {}.", model, baseline);
  if (check.outcome == Outcome::kInconclusive)
    return fmt::format("Inconclusive: comparing {} with {} proves nothing.", model, baseline);
  if (check.outputs.empty()) return fmt::format("Failed: {} does not work on {}.", model, check.label);
  return fmt::format("Failed: {} differs from {}.", model, baseline);
}

std::string to_text(const VerifyReport& report) {
  std::string text;
  for (const CaseCheck& check : report.cases) {
    if (!check.outputs.empty()) text += printable(check.label) + "\n" + join(check.outputs, "", output_text) + "\n";
  }
  const CaseCheck& worst = report.deciding_case();
  if (report.cases.size() > 1)
    text += fmt::format("The worst of {} cases is {}\n\n", report.cases.size(), printable(worst.label));
  text += report.layers.empty() ? divergence_text(report) : ranked_layers_text(report);
  return text + headline(report) + "\n" + worst.reason + "\n";
}

Json to_json(const VerifyReport& report) {
  Json cases = Json::array();
  for (const CaseCheck& check : report.cases) {
    double largest = 0;
    for (const StepError& step : check.steps) largest = std::max(largest, step.error);
    cases.push_back({{"label", check.label},
                     {"inputs", shapes_json(check.inputs)},
                     {"verdict", outcome_name(check.outcome)},
                     {"reason", check.reason},
                     {"steps_compared", check.steps.size()},
                     {"largest_step_error", check.steps.empty() ? Json() : Json(largest)},
                     {"outputs", outputs_json(check)}});
  }
  const CaseCheck& deciding = report.deciding_case();
  return {{"passed", report.passed()},
          {"verdict", outcome_name(deciding.outcome)},
          {"reason", deciding.reason},
          {"model", report.model},
          {"baseline", report.baseline},
          {"worst_case", &deciding - report.cases.data()},
          {"first_divergence", divergence_json(deciding)},
          {"layers", ranked_layers_json(report)},
          {"saved_case", report.saved_case.empty() ? Json() : Json(report.saved_case.string())},
          {"outputs", outputs_json(deciding)},
          {"cases", std::move(cases)},
          {"notes", report.notes},
          {"warnings", report.warnings}};
}

}  // namespace tindra
