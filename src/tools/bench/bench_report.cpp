#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "tindra/tindra.hpp"
#include "tools/bench/bench.hpp"
#include "tools/table.hpp"
#include "tools/tensor_summary.hpp"

namespace tindra {
namespace {

double runs_per_second(const ModelFigures& model) { return model.timing.median > 0 ? 1 / model.timing.median : 0; }
double samples_per_second(const ModelFigures& model) {
  return runs_per_second(model) * static_cast<double>(model.samples);
}

std::string rate_text(double rate) { return fmt::format("{:.{}f}", rate, rate < 10 ? 2 : rate < 100 ? 1 : 0); }

std::string profile_title(const BenchSetting& setting, const ModelFigures& model) {
  return fmt::format("{}, {}", printable(model.label), setting_text(setting));
}

// The model's name has a column only where there are several.
class FiguresTable {
 public:
  FiguresTable(const BenchReport& report, std::vector<std::string> headings,
               std::vector<std::string> (*cells_of)(const ModelFigures&))
      : table_("lrr" + std::string(headings.size(), 'r')) {
    const bool has_several = report.settings.front().models.size() > 1;
    add({has_several ? "model" : "", "threads", "batch"}, std::move(headings));
    for (const BenchSetting& setting : report.settings) {
      for (const ModelFigures& model : setting.models) {
        add({has_several ? model.label : "", std::to_string(setting.threads), std::to_string(model.samples)},
            cells_of(model));
      }
    }
  }

  std::string text() const { return table_.text("  "); }

 private:
  void add(std::vector<std::string> key, std::vector<std::string> cells) {
    cells.insert(cells.begin(), key.begin(), key.end());
    table_.add_row(std::move(cells));
  }

  Table table_;
};

std::vector<std::string> timing_cells(const ModelFigures& model) {
  const Timing& timing = model.timing;
  return {format_seconds(timing.median),
          timing.interval ? fmt::format("{:.1f}%", timing.interval->relative_half_width() * 100) : "?",
          format_seconds(timing.p90),
          format_seconds(timing.p99),
          rate_text(runs_per_second(model)),
          rate_text(samples_per_second(model)),
          std::to_string(timing.runs)};
}

double prompt_tokens_per_second(const ModelFigures& model, const DecoderFigures& decoder) {
  const double seconds = decoder.prompt.median;
  return seconds > 0 ? static_cast<double>(model.samples * decoder.prompt_tokens) / seconds : 0;
}

std::vector<std::string> prompt_cells(const ModelFigures& model) {
  const DecoderFigures decoder = model.decoder.value_or(DecoderFigures());
  return {std::to_string(decoder.prompt_tokens), format_seconds(decoder.prompt.median),
          rate_text(prompt_tokens_per_second(model, decoder)), format_bytes(decoder.cache_bytes),
          decoder.appends_in_place ? "in place" : "by copying"};
}

std::string timing_text(const BenchReport& report) {
  if (!report.settings.front().models.front().decoder)
    return FiguresTable(report, {"median", "+/-", "p90", "p99", "runs/s", "samples/s", "runs"}, timing_cells).text();
  return FiguresTable(report, {"token", "+/-", "p90", "p99", "runs/s", "tokens/s", "runs"}, timing_cells).text() +
         '\n' + FiguresTable(report, {"prompt", "median", "tokens/s", "cache", "appended"}, prompt_cells).text();
}

std::vector<std::string> start_cells(const ModelFigures& model) {
  return {format_seconds(model.load_seconds), format_seconds(model.first_result_seconds),
          format_seconds(model.bind_seconds), model.peak_memory_bytes ? format_bytes(*model.peak_memory_bytes) : "?"};
}

std::vector<std::string> gpu_cells(const ModelFigures& model) {
  const GpuFigures& gpu = *model.gpu;
  return {gpu.precision,
          format_seconds(gpu.conversion_seconds),
          format_seconds(model.timing.median),
          format_seconds(gpu.without_copies.median),
          format_seconds(gpu.on_cpu.median),
          fmt::format("{:.2f}x", gpu.gain.ratio),
          fmt::format("{:.2f}x", gpu.gain_without_copies.ratio)};
}

std::string gpu_text(const BenchReport& report) {
  if (!report.settings.front().models.front().gpu) return "";
  return '\n' +
         FiguresTable(report,
                      {"precision", "conversion", "with copies", "without", "on the CPU", "gain", "without copies"},
                      gpu_cells)
             .text();
}

std::string verdict_text(const ModelFigures& baseline, const ModelFigures& model) {
  const Speedup& speedup = *model.speedup;
  const std::string range =
      speedup.interval ? fmt::format("95% interval {:.2f}x to {:.2f}x", speedup.interval->low, speedup.interval->high)
                       : "too few runs for an interval";
  const std::string fact = fmt::format("{} runs at {:.2f}x the speed of {} ({})", printable(model.label), speedup.ratio,
                                       printable(baseline.label), range);
  if (speedup.verdict == Verdict::kUndecided) return "Undecided: " + fact;
  if (speedup.verdict != Verdict::kTie) return (speedup.verdict == Verdict::kFaster ? "Faster: " : "Slower: ") + fact;
  const bool is_sharp = speedup.interval->relative_half_width() <= kSmallestRealDifference;
  return (is_sharp ? "A tie: " : "A tie, as far as these times can tell: ") + fact;
}

const char* verdict_name(Verdict verdict) {
  if (verdict == Verdict::kUndecided) return "undecided";
  return verdict == Verdict::kTie ? "tie" : verdict == Verdict::kFaster ? "faster" : "slower";
}

Json interval_json(const std::optional<Interval>& interval) {
  return interval ? Json::array({interval->low, interval->high}) : Json();
}

Json decoder_json(const ModelFigures& model) {
  if (!model.decoder) return {};
  const DecoderFigures& decoder = *model.decoder;
  return {{"prompt_tokens", decoder.prompt_tokens},
          {"prompt_seconds", decoder.prompt.median},
          {"prompt_tokens_per_second", prompt_tokens_per_second(model, decoder)},
          {"tokens", decoder.new_tokens},
          {"token_seconds", model.timing.median},
          {"tokens_per_second", samples_per_second(model)},
          {"cache_bytes", decoder.cache_bytes},
          {"appends_in_place", decoder.appends_in_place}};
}

Json result_json(const BenchSetting& setting, std::size_t place) {
  const ModelFigures& model = setting.models[place];
  const bool is_ranked = setting.models.size() > 1 && !setting.fastest.empty();
  const Timing& timing = model.timing;
  return {{"model", model.label},
          {"threads", setting.threads},
          {"batch", model.samples},
          {"inputs", shapes_json(model.inputs)},
          {"load_seconds", model.load_seconds},
          {"first_result_seconds", model.first_result_seconds},
          {"bind_seconds", model.bind_seconds},
          {"peak_memory_bytes", model.peak_memory_bytes ? Json(*model.peak_memory_bytes) : Json()},
          {"runs", timing.runs},
          {"median_seconds", timing.median},
          {"median_interval", interval_json(timing.interval)},
          {"p90_seconds", timing.p90},
          {"p99_seconds", timing.p99},
          {"min_seconds", timing.fastest},
          {"mean_seconds", timing.mean},
          {"runs_per_second", runs_per_second(model)},
          {"samples_per_second", samples_per_second(model)},
          {"steady", setting.steady},
          {"noisy", timing.noisy},
          {"speedup", model.speedup ? to_json(*model.speedup) : Json()},
          {"fastest", is_ranked ? Json(std::ranges::count(setting.fastest, place) != 0) : Json()},
          {"gpu", model.gpu ? to_json(*model.gpu) : Json()},
          {"decoder", decoder_json(model)},
          {"profile", model.profile ? to_json(*model.profile) : Json()}};
}

}  // namespace

std::string setting_text(const BenchSetting& setting) {
  return fmt::format("{} thread{}, batch {}", setting.threads, setting.threads == 1 ? "" : "s",
                     setting.models[0].samples);
}

std::string standing_text(const BenchSetting& setting) {
  if (setting.fastest.empty()) return "Too few runs to name a winner";
  const std::string names =
      join(setting.fastest, " and ", [&](std::size_t i) { return printable(setting.models[i].label); });
  return (setting.fastest.size() == 1 ? "Fastest: " : "A tie between ") + names;
}

std::string to_text(const BenchReport& report, std::size_t most_steps) {
  std::string profiles;
  std::string verdicts;
  for (const BenchSetting& setting : report.settings) {
    for (const ModelFigures& model : setting.models) {
      if (model.profile) profiles += profile_title(setting, model) + "\n" + to_text(*model.profile, most_steps) + "\n";
      if (!model.speedup) continue;
      const std::string where = report.settings.size() > 1 ? " at " + setting_text(setting) : "";
      verdicts += verdict_text(setting.models.front(), model) + where + ".\n";
    }
  }
  // One verdict on two models already names the winner.
  const std::vector<ModelFigures>& models = report.settings.front().models;
  if (models.size() > 2 || (models.size() == 2 && report.settings.size() > 1)) {
    verdicts += '\n';
    for (const BenchSetting& setting : report.settings)
      verdicts += fmt::format("{} at {}.\n", standing_text(setting), setting_text(setting));
  }
  for (const Simulation& simulation : report.simulations) profiles += to_text(simulation) + "\n";
  // A profile is long, so the figures come after it, where a terminal leaves them in view.
  return fmt::format(
      "{}{} on {}, {} back end\n\n{}\n{}{}{}{}", profiles,
      models.size() == 1 ? printable(models.front().label) : fmt::format("{} models in turns", models.size()),
      report.hardware, report.backend, timing_text(report),
      FiguresTable(report, {"load", "first result", "new shape", "peak memory"}, start_cells).text(), gpu_text(report),
      verdicts.empty() ? "" : "\n", verdicts);
}

Json to_json(const Speedup& speedup) {
  return {{"ratio", speedup.ratio},
          {"interval", interval_json(speedup.interval)},
          {"verdict", verdict_name(speedup.verdict)}};
}

Json to_json(const BenchReport& report) {
  Json results = Json::array();
  for (const BenchSetting& setting : report.settings) {
    for (std::size_t i = 0; i < setting.models.size(); ++i) results.push_back(result_json(setting, i));
  }
  Json simulations = Json::array();
  for (const Simulation& simulation : report.simulations) simulations.push_back(to_json(simulation));
  const Machine& machine = report.machine;
  return {{"machine",
           {{"processor", machine.processor},
            {"cores", machine.cores},
            {"memory_bytes", machine.memory_bytes},
            {"system", machine.system}}},
          {"versions", {{"tindra", version()}, {"compiler", machine.compiler}}},
          {"optimized_build", machine.optimized_build},
          {"backend", report.backend},
          {"notes", report.notes},
          {"warnings", report.warnings},
          {"results", std::move(results)},
          {"simulations", std::move(simulations)}};
}

void write_trace(const std::filesystem::path& path, const BenchReport& report) {
  TraceFile trace(TraceFile::Style::kPrecise);
  int number = 0;
  for (const BenchSetting& setting : report.settings) {
    for (const ModelFigures& model : setting.models) {
      if (model.profile) add_trace_events(*model.profile, ++number, profile_title(setting, model), trace);
    }
  }
  trace.write(path);
}

}  // namespace tindra
