// The text and JSON forms of an OptimizeReport.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "tensor/shape.hpp"
#include "tools/optimize/optimize.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

std::string operator_table(const OptimizeReport& report) {
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> counts;
  for (const auto& [name, count] : report.before.operators) counts[name].first = count;
  for (const auto& [name, count] : report.after.operators) counts[name].second = count;
  Table table("lrr");
  table.add_row({"Operator", "Before", "After"});
  for (const auto& [name, count] : counts)
    table.add_row({name, std::to_string(count.first), std::to_string(count.second)});
  table.add_row({"All nodes", std::to_string(report.before.nodes), std::to_string(report.after.nodes)});
  table.add_row({"Constants", format_bytes(report.before.constant_bytes), format_bytes(report.after.constant_bytes)});
  return table.text();
}

std::string rule_table(const OptimizeReport& report) {
  if (report.rules.empty() && report.dead_nodes == 0) return "No rule applied.\n";
  Table table("lr");
  table.add_row({"Rule", "Times"});
  if (report.dead_nodes > 0) table.add_row({"(nodes that no output needs)", std::to_string(report.dead_nodes)});
  for (const auto& [name, count] : report.rules) table.add_row({name, std::to_string(count)});
  return table.text();
}

std::string run_text(const RunComparison& run) {
  const auto show = [](const auto& input) { return printable(input.first) + " " + to_string(input.second); };
  const std::string inputs = run.input_shapes.empty() ? "no inputs" : join(run.input_shapes, ", ", show);
  if (run.passed()) {
    if (std::ranges::all_of(run.outputs, &Difference::has_no_number, &OutputComparison::difference))
      return fmt::format("Gives only NaN or infinity on {}, as the original does\n", inputs);
    if (std::ranges::any_of(run.outputs, &OutputComparison::is_rounding))
      return fmt::format("Differs from the original on {} by no more than its own coarse rounding can\n", inputs);
    double worst = 0;
    for (const OutputComparison& output : run.outputs) worst = std::max(worst, output.difference.relative_l2);
    return fmt::format("Agrees with the original on {}: relative L2 error {:.1e}\n", inputs, worst);
  }
  std::string text = fmt::format("DIFFERS from the original on {}\n", inputs);
  if (!run.error.empty()) text += fmt::format("  the optimised model fails: {}\n", printable(run.error));
  for (const OutputComparison& output : run.outputs) {
    if (output.passed()) continue;
    text += fmt::format("  output '{}': {} (tolerance {:g})\n", printable(output.name), to_string(output.difference),
                        output.tolerance);
  }
  return text;
}

Json census_json(const ModelCensus& census) {
  return {{"nodes", census.nodes}, {"constant_bytes", census.constant_bytes}, {"operators", census.operators}};
}

Json run_json(const RunComparison& run) {
  Json json = {{"inputs", run.input_shapes},
               {"passed", run.passed()},
               {"error", run.error.empty() ? Json() : Json(run.error)},
               {"outputs", Json::array()}};
  for (const OutputComparison& output : run.outputs) {
    const Json head = {{"name", output.name},
                       {"passed", output.passed()},
                       {"tolerance", output.tolerance},
                       {"is_rounding", output.is_rounding}};
    json["outputs"].emplace_back(head).update(to_json(output.difference));
  }
  return json;
}

Json path_or_null(const std::filesystem::path& path) { return path.empty() ? Json() : Json(path.string()); }

}  // namespace

std::string to_text(const OptimizeReport& report) {
  std::string text = fmt::format("{}\n{}\nSimplified in {}.\n", operator_table(report), rule_table(report),
                                 format_seconds(report.simplify_seconds));
  for (const RunComparison& run : report.comparison.runs) text += run_text(run);
  for (const std::string& caveat : report.comparison.caveats)
    text += fmt::format("Not compared: {}\n", printable(caveat));
  if (report.written.empty()) return text + "Nothing was written. Switch rules off with --disable to find the cause.\n";
  text += fmt::format("Wrote {}", printable(report.written.string()));
  if (!report.data_file.empty()) text += fmt::format(" and {}", printable(report.data_file.string()));
  return text + fmt::format(" ({})\n", format_bytes(report.written_bytes));
}

Json to_json(const OptimizeReport& report) {
  Json runs = Json::array();
  for (const RunComparison& run : report.comparison.runs) runs.push_back(run_json(run));
  return {{"passed", report.comparison.passed()},
          {"compared", !report.comparison.runs.empty()},
          {"written", path_or_null(report.written)},
          {"data_file", path_or_null(report.data_file)},
          {"written_bytes", report.written_bytes},
          {"before", census_json(report.before)},
          {"after", census_json(report.after)},
          {"dead_nodes", report.dead_nodes},
          {"rules", report.rules},
          {"simplify_seconds", report.simplify_seconds},
          {"comparisons", runs},
          {"not_compared", report.comparison.caveats},
          {"warnings", report.warnings}};
}

}  // namespace tindra
