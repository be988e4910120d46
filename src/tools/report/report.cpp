#include "tools/report/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tindra/tindra.hpp"
#include "tools/bench/bench.hpp"
#include "tools/report/pictures.hpp"
#include "tools/verify/rounding.hpp"
#include "tools/verify/verify.hpp"

namespace tindra {

// Embedded by the build.
std::span<const std::byte> report_page_html();
std::span<const std::byte> report_page_css();
std::span<const std::byte> report_page_js();

namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// With every "<" escaped, no name can end the script element that holds it.
std::string as_script_text(const Json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return text;
}

Json profile_data(const std::string& label, const Profile& profile) {
  Json steps = Json::array();
  for (const ProfileEntry& entry : profile.steps) {
    const StepReport& step = entry.step;
    steps.push_back({{"operator", step.operation},
                     {"kernel", step.kernel},
                     {"nodes", step.nodes},
                     {"shape", step.output_shape},
                     {"seconds", step.seconds}});
  }
  return {{"label", label}, {"steps", std::move(steps)}};
}

Json errors_data(const CaseCheck& check) {
  Json steps = Json::array();
  for (const StepError& step : check.steps)
    steps.push_back({{"kernel", step.kernel}, {"nodes", step.nodes}, {"error", step.error}});
  return {{"label", check.label},
          {"rounding", step_rounding(check.outputs.front().actual.type())},
          {"steps", std::move(steps)}};
}

Timing timing_of(std::span<const PlanReport> runs) {
  TurnSamples turns;
  for (const PlanReport& run : runs)
    turns.push_back({run.steps.empty() ? 0 : run.steps.back().start_seconds + run.steps.back().seconds});
  return summarize_times(turns);
}

std::string bench_headline(const BenchReport& report) {
  const std::vector<ModelFigures>& models = report.settings.front().models;
  if (models.size() == 1) return fmt::format("Timed: {}", printable(models.front().label));
  const auto lead = [](const ModelFigures& model) {
    return !model.speedup || model.speedup->verdict == Verdict::kTie ? 1 : model.speedup->ratio;
  };
  const ModelFigures& best = *std::ranges::max_element(models, {}, lead);
  const auto is_tied = [&](const ModelFigures& model) {
    return lead(best) <= lead(model) * (1 + kSmallestRealDifference);
  };
  if (std::ranges::count_if(models, is_tied) > 1) return "A tie: these times name no winner.";
  return fmt::format("Fastest: {}", printable(best.label));
}

}  // namespace

Json timing_data(const std::string& label, const Timing& timing, const Speedup* speedup) {
  return {{"label", label},
          {"runs", timing.runs},
          {"median_seconds", timing.median},
          {"p90_seconds", timing.p90},
          {"p99_seconds", timing.p99},
          {"noisy", timing.noisy},
          {"speedup", speedup != nullptr ? to_json(*speedup) : Json()},
          {"spread", timing.spread}};
}

Json page_data(const VerifyReport& report) {
  const CaseCheck& deciding = report.deciding_case();
  Json data = to_json(report);
  data["title"] = "verify";
  data["headline"] = headline(report);
  data["node_count"] = report.node_count;
  if (!deciding.steps.empty()) data["errors"] = errors_data(deciding);
  for (const OutputCheck& output : deciding.outputs) {
    Json picture = picture_data(output.name, output.actual, output.expected);
    if (!picture.is_null() && data["pictures"].size() < kMostPictures) data["pictures"].push_back(std::move(picture));
  }
  if (!report.timed_runs.empty()) {
    const std::string& label = report.cases.front().label;
    data["timings"].push_back(timing_data(label, timing_of(report.timed_runs), nullptr));
    data["profiles"].push_back(profile_data(label, make_profile(report.timed_runs, {})));
  }
  return data;
}

Json page_data(const BenchReport& report) {
  Json data = {{"title", "bench"},
               {"verdict", "timed"},
               {"headline", bench_headline(report)},
               {"reason", fmt::format("On {}{} with {} cores, {} back end.",
                                      report.hardware != report.machine.processor && !report.hardware.empty()
                                          ? report.hardware + " and "
                                          : "",
                                      report.machine.processor, report.machine.cores, report.backend)},
               {"notes", report.notes},
               {"warnings", report.warnings}};
  for (const BenchSetting& setting : report.settings) {
    for (const ModelFigures& model : setting.models) {
      const std::string label = fmt::format("{}, batch {}, {} thread{}", model.label, model.samples, setting.threads,
                                            setting.threads == 1 ? "" : "s");
      Json timing = timing_data(label, model.timing, model.speedup ? &*model.speedup : nullptr);
      timing["load_seconds"] = model.load_seconds;
      timing["first_result_seconds"] = model.first_result_seconds;
      if (model.peak_memory_bytes) timing["peak_memory_bytes"] = *model.peak_memory_bytes;
      data["timings"].push_back(std::move(timing));
      if (model.profile) data["profiles"].push_back(profile_data(label, *model.profile));
    }
  }
  return data;
}

std::string render_page(const Json& data) {
  std::string page(as_text(report_page_html()));
  const auto fill = [&](std::string_view slot, std::string_view text) {
    page.replace(page.find(slot), slot.size(), text);
  };
  fill("{{version}}", version());
  fill("{{style}}", as_text(report_page_css()));
  fill("{{script}}", as_text(report_page_js()));
  // Last, since it may hold anything, a slot's name included.
  fill("{{data}}", as_script_text(data));
  return page;
}

void write_page(const std::filesystem::path& path, const VerifyReport& report) {
  write_file(path, render_page(page_data(report)));
}
void write_page(const std::filesystem::path& path, const BenchReport& report) {
  write_file(path, render_page(page_data(report)));
}

}  // namespace tindra
