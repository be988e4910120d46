// The text and JSON forms of a QuantizeReport.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "tools/bench/bench.hpp"
#include "tools/quantize/quantize.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

constexpr std::size_t kRowsShown = 10;

std::string bytes_text(double bytes) { return format_bytes(static_cast<std::size_t>(bytes)); }

double size_ratio(const QuantizeReport& report) {
  return static_cast<double>(report.bytes_before) / static_cast<double>(report.bytes_after);
}

std::string more_rows_text(std::size_t count) {
  return count > kRowsShown ? fmt::format("and {} more, which --json and --report list\n\n", count - kRowsShown) : "\n";
}

std::string ranking_text(const QuantizeReport& report) {
  if (report.layers.empty()) return {};
  Table table("llrrrl");
  table.add_row({"Layer, by damage for what it saves", "Operator", "Error alone", "Time", "Size", "Form"});
  for (const RankedLayer& layer : std::span(report.layers).first(std::min(report.layers.size(), kRowsShown))) {
    table.add_row({layer.name, layer.operation, fmt::format("{:.1e}", layer.error), format_seconds(layer.seconds),
                   bytes_text(layer.float32_bytes), std::string(form_name(layer.form))});
  }
  return table.text() + more_rows_text(report.layers.size());
}

std::string overflows_text(const QuantizeReport& report) {
  if (report.overflows.empty()) return {};
  Table table("llr");
  table.add_row({"Stays float32, lest it overflow", "Operator", "Largest value"});
  for (const Float16Overflow& each : std::span(report.overflows).first(std::min(report.overflows.size(), kRowsShown)))
    table.add_row({each.node, each.operation, fmt::format("{:.3g}", each.largest)});
  return table.text() + more_rows_text(report.overflows.size());
}

std::map<std::string, std::int64_t> count_forms(const QuantizeReport& report) {
  std::map<std::string, std::int64_t> counts;
  for (const RankedLayer& layer : report.layers) ++counts[std::string(form_name(layer.form))];
  return counts;
}

std::string speed_text(const SpeedChange& speed) {
  const Speedup& speedup = speed.speedup;
  const char* const doubt = speedup.verdict == Verdict::kTie         ? ", a tie"
                            : speedup.verdict == Verdict::kUndecided ? ", on too few runs to tell"
                                                                     : "";
  return fmt::format("{} to {}: {:.2f} times as fast{}", format_seconds(speed.before.median),
                     format_seconds(speed.after.median), speedup.ratio, doubt);
}

std::string summary_text(const QuantizeReport& report) {
  Table table("ll");
  if (report.passed()) {
    const auto count_text = [](const auto& form) { return fmt::format("{} in {}", form.second, form.first); };
    table.add_row({"Layers", join(count_forms(report), ", ", count_text)});
    table.add_row({"Size", fmt::format("{} to {}: {:.2f} times smaller", format_bytes(report.bytes_before),
                                       format_bytes(report.bytes_after), size_ratio(report))});
  }
  if (report.speed) table.add_row({report.speed->is_per_token ? "Token" : "Run", speed_text(*report.speed)});
  for (const quantizing::OutputAccuracy& output : report.outputs)
    table.add_row({"Accuracy", fmt::format("{}: {}", output.name, to_string(output.measured))});
  table.add_row({"Budget", to_string(report.budget) + (report.is_usual_budget ? " (the default)" : "")});
  table.add_row({"Samples", fmt::format("{} to calibrate and rank, {} others to check{}", report.calibration_samples,
                                        report.check_samples, report.has_data ? "" : ", all made up")});
  return table.text();
}

Json side_json(std::size_t bytes, const Timing* timing) {
  return {{"bytes", bytes}, {"median_seconds", timing != nullptr ? Json(timing->median) : Json()}};
}

Json layers_json(const QuantizeReport& report) {
  Json layers = Json::array();
  for (const RankedLayer& layer : report.layers) {
    layers.push_back({{"name", layer.name},
                      {"operator", layer.operation},
                      {"form", form_name(layer.form)},
                      {"smallest_form", form_name(layer.smallest_form)},
                      {"error", layer.error},
                      {"seconds", layer.seconds},
                      {"float32_bytes", static_cast<std::size_t>(layer.float32_bytes)},
                      {"bytes", static_cast<std::size_t>(layer.bytes)}});
  }
  return layers;
}

}  // namespace

std::string headline(const QuantizeReport& report) {
  if (!report.passed()) return fmt::format("Nothing was written: {}.", report.failure);
  const std::string data = report.data_file.empty() ? "" : " and " + printable(report.data_file.string());
  return fmt::format("Wrote {}{}, {:.2f} times smaller and within the budget.", printable(report.written.string()),
                     data, size_ratio(report));
}

std::string to_text(const QuantizeReport& report) {
  return ranking_text(report) + overflows_text(report) + summary_text(report) + "\n" + headline(report) + "\n";
}

Json to_json(const QuantizeReport& report) {
  Json outputs = Json::array();
  for (const quantizing::OutputAccuracy& output : report.outputs) {
    Json& json = outputs.emplace_back(Json{{"name", output.name}});
    json.update(to_json(output.measured));
    json["assured"] = to_json(output.assured);
  }
  Json overflows = Json::array();
  for (const Float16Overflow& each : report.overflows)
    overflows.push_back({{"node", each.node}, {"operator", each.operation}, {"largest", each.largest}});
  const std::optional<SpeedChange>& speed = report.speed;
  return {
      {"passed", report.passed()},
      {"reason", headline(report)},
      {"model", report.model},
      {"to", goal_name(report.goal)},
      {"written", report.passed() ? Json(report.written.string()) : Json()},
      {"data_file", report.data_file.empty() ? Json() : Json(report.data_file.string())},
      {"budget", to_json(report.budget)},
      {"default_budget", report.is_usual_budget},
      {"samples",
       {{"calibration", report.calibration_samples}, {"check", report.check_samples}, {"made_up", !report.has_data}}},
      {"before", side_json(report.bytes_before, speed ? &speed->before : nullptr)},
      {"after", report.passed() ? side_json(report.bytes_after, speed ? &speed->after : nullptr) : Json()},
      {"speedup", speed ? to_json(speed->speedup) : Json()},
      {"timed", speed ? Json(speed->is_per_token ? "token" : "run") : Json()},
      {"outputs", std::move(outputs)},
      {"forms", count_forms(report)},
      {"layers", layers_json(report)},
      {"overflows", std::move(overflows)},
      {"seconds", report.seconds},
      {"notes", report.notes},
      {"warnings", report.warnings}};
}

}  // namespace tindra
