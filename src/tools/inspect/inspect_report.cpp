#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/text.hpp"
#include "ops/remedies.hpp"
#include "tensor/shape.hpp"
#include "tools/inspect/inspect.hpp"
#include "tools/port_summary.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

std::string domain_label(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

std::string with_commas(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

// Empty for an expression too long to read.
std::string flops_text(const FlopCount& flops, std::size_t longest) {
  if (flops.number) return with_prefix(static_cast<double>(*flops.number));
  return flops.expression.size() <= longest ? flops.expression : "";
}

std::string overview_text(const InspectReport& report) {
  const ModelMetadata& metadata = report.metadata;
  const auto opset_text = [](const auto& opset) {
    return fmt::format("{} {}", domain_label(opset.first), opset.second);
  };
  std::string flops = flops_text(report.flops, 200);
  if (flops.empty()) flops = "depend on the dynamic axes; give --shape or --dim";
  if (report.uncounted_nodes != 0) flops += fmt::format(" (not counting {} of the nodes)", report.uncounted_nodes);
  Table table("ll");
  table.add_row({"model", report.model});
  table.add_row({"producer", metadata.producer_name.empty()
                                 ? "not given"
                                 : fmt::format("{} {}", metadata.producer_name, metadata.producer_version)});
  table.add_row({"IR version", std::to_string(metadata.ir_version)});
  table.add_row({"opsets", join(metadata.opsets, ", ", opset_text)});
  table.add_row({"nodes", with_commas(report.nodes)});
  table.add_row({"parameters", with_commas(report.parameters)});
  table.add_row({"weights", format_bytes(report.weight_bytes)});
  table.add_row({"FLOPs", flops});
  return table.text();
}

std::string operators_text(const InspectReport& report) {
  Table table("lrr");
  table.add_row({"operator", "nodes", "FLOPs"});
  for (const OperatorCount& op : report.operators) {
    const std::string flops = op.flops.number == 0 ? " " : flops_text(op.flops, 40);
    table.add_row({op.name, with_commas(op.nodes), flops.empty() ? "dynamic" : flops});
  }
  std::string text = table.text();
  if (!report.unsupported.empty()) text += '\n';
  for (const UnsupportedOperator& op : report.unsupported) text += "unsupported: " + to_string(op) + '\n';
  if (!report.unsupported.empty()) text += fmt::format("advice: {}\n", remedy_for(report.unsupported).advice);
  if (const std::string slow = report.slow ? to_text(*report.slow) : ""; !slow.empty()) text += '\n' + slow;
  return text;
}

std::string node_names_text(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 2;
  if (names.size() <= kMostShown) return join(names);
  return fmt::format("{} and {} more", names[0], names.size() - 1);
}

std::string parts_text(const PlanReport& report) {
  Table table("rlrrr");
  table.add_row({"part", "back end", "steps", "bytes in", "bytes out"});
  for (std::size_t i = 0; i < report.parts.size(); ++i) {
    const PartReport& part = report.parts[i];
    table.add_row({std::to_string(i + 1), part.backend,
                   fmt::format("{}-{}", part.first_step + 1, part.first_step + part.step_count),
                   format_bytes(part.bytes_in), format_bytes(part.bytes_out)});
  }
  return table.text();
}

std::string left_out_text(const PlanReport& report) {
  Table table("llll");
  table.add_row({"left out", "operator", "runs on", "because"});
  for (const LeftOutReport& node : report.left_out)
    table.add_row({node_names_text(node.nodes), node.operation, node.backend, node.reason});
  return table.text();
}

std::string bands_text(const PlanReport& report) {
  const std::vector<StepReport>& steps = report.steps;
  std::vector<std::string> groups;
  for (std::size_t first = 0; first < steps.size(); ++first) {
    if (!steps[first].starts_bands) continue;
    std::size_t end = first + 1;
    while (end < steps.size() && steps[end].bands != 0 && !steps[end].starts_bands) ++end;
    groups.push_back(fmt::format("{}-{} in {}", first + 1, end, steps[first].bands));
  }
  return groups.empty() ? "" : fmt::format("Steps that run together, band by band: {}.\n", join(groups, ", "));
}

std::string side_by_side_text(const PlanReport& report) {
  const auto branch_text = [](const std::vector<std::size_t>& steps) {
    return join(steps, " ", [](std::size_t step) { return std::to_string(step + 1); });
  };
  const std::string groups =
      join(report.side_by_side, "; ", [&](const auto& branches) { return join(branches, " | ", branch_text); });
  return groups.empty() ? "" : fmt::format("Branches of steps that run side by side: {}.\n", groups);
}

std::string plan_text(const InspectedPlan& plan) {
  const PlanReport& report = plan.report;
  const auto input_text = [](const auto& input) { return printable(input.first) + ' ' + to_string(input.second); };
  std::string text =
      fmt::format("Plan{}{}\n", plan.input_shapes.empty() ? "" : " for ", join(plan.input_shapes, ", ", input_text));
  Table table("rlllrl");
  table.add_row({"step", "back end", "kernel", "output", "FLOPs", "nodes"});
  for (std::size_t i = 0; i < report.steps.size(); ++i) {
    const StepReport& step = report.steps[i];
    table.add_row({std::to_string(i + 1), step.backend, step.kernel, to_string(step.output_shape),
                   step.flops == 0 ? "" : with_prefix(step.flops), node_names_text(step.nodes)});
  }
  text += table.text() + bands_text(report) + side_by_side_text(report);
  if (report.parts.size() > 1 || report.device_arena_bytes != 0) text += '\n' + parts_text(report) + '\n';
  if (!report.left_out.empty()) text += left_out_text(report) + '\n';
  text += fmt::format("steps: {}, partitions: {}, working memory: {}", report.steps.size(), report.parts.size(),
                      format_bytes(report.arena_bytes));
  if (report.device_arena_bytes != 0)
    text += fmt::format(", and {} on the device", format_bytes(report.device_arena_bytes));
  text += '\n';
  if (report.batch_slice != 0) text += fmt::format("The batch runs in slices of {}.\n", report.batch_slice);
  if (!report.complete) text += "Later steps are planned during the run, as their shapes depend on data.\n";
  return text;
}

void add_flops(Json& json, const FlopCount& flops) {
  json["flops"] = flops.number ? Json(*flops.number) : Json();
  json["flops_expression"] = flops.expression.empty() ? Json() : Json(flops.expression);
}

void add_plan(Json& json, const InspectedPlan& plan) {
  Json shapes = Json::object();
  for (const auto& [name, shape] : plan.input_shapes) shapes[name] = shape;
  json["plan"] = {{"input_shapes", shapes},
                  {"arena_bytes", plan.report.arena_bytes},
                  {"device_arena_bytes", plan.report.device_arena_bytes},
                  {"batch_slice", plan.report.batch_slice},
                  {"complete", plan.report.complete}};
  Json& partitions = json["partitions"] = Json::array();
  for (const PartReport& part : plan.report.parts) {
    Json steps = Json::array();
    for (const StepReport& step : std::span(plan.report.steps).subspan(part.first_step, part.step_count)) {
      steps.push_back({{"kernel", step.kernel},
                       {"operation", step.operation},
                       {"nodes", step.nodes},
                       {"output_shape", step.output_shape},
                       {"flops", step.flops},
                       {"bytes", step.bytes},
                       {"bands", step.bands}});
    }
    partitions.push_back({{"backend", part.backend},
                          {"bytes_in", part.bytes_in},
                          {"bytes_out", part.bytes_out},
                          {"steps", std::move(steps)}});
  }
  Json& left_out = json["left_out"] = Json::array();
  for (const LeftOutReport& node : plan.report.left_out) {
    left_out.push_back(
        {{"nodes", node.nodes}, {"operation", node.operation}, {"backend", node.backend}, {"reason", node.reason}});
  }
}

}  // namespace

std::string to_text(const InspectReport& report) {
  std::string text = overview_text(report) + '\n' + ports_text(report.inputs, report.outputs) + '\n';
  text += operators_text(report);
  if (report.plan) text += '\n' + plan_text(*report.plan);
  return text;
}

Json to_json(const InspectReport& report) {
  const ModelMetadata& metadata = report.metadata;
  Json json = {{"model", report.model},
               {"producer", metadata.producer_name},
               {"producer_version", metadata.producer_version},
               {"ir_version", metadata.ir_version},
               {"opsets", Json::object()},
               {"metadata", Json::object()},
               {"inputs", ports_json(report.inputs)},
               {"outputs", ports_json(report.outputs)},
               {"nodes", report.nodes},
               {"operators", Json::array()},
               {"parameters", report.parameters},
               {"weight_bytes", report.weight_bytes}};
  for (const auto& [domain, version] : metadata.opsets) json["opsets"][domain_label(domain)] = version;
  for (const auto& [key, value] : metadata.properties) json["metadata"][key] = value;
  for (const OperatorCount& op : report.operators) {
    add_flops(json["operators"].emplace_back(Json{{"name", op.name}, {"nodes", op.nodes}}), op.flops);
  }
  add_flops(json, report.flops);
  json["uncounted_nodes"] = report.uncounted_nodes;
  json["unsupported"] = Json::array();
  for (const UnsupportedOperator& op : report.unsupported) {
    json["unsupported"].push_back({{"name", op.name},
                                   {"domain", domain_label(op.domain)},
                                   {"opset", op.opset},
                                   {"nodes", op.count},
                                   {"first_node", op.first_node}});
  }
  add_slow_nodes(json, report.slow);
  json["warnings"] = report.warnings;
  if (report.plan) add_plan(json, *report.plan);
  return json;
}

}  // namespace tindra
