#include "tools/bench/simulation.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/run/executor.hpp"
#include "tools/bench/pool_model.hpp"
#include "tools/bench/profile.hpp"
#include "tools/bench/statistics.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

constexpr std::size_t kSimulatedStepsShown = 8;

Recording typical_of(std::span<const RecordedRuns> runs, Recording RecordedRuns::* which) {
  std::vector<const Recording*> recordings;
  for (const RecordedRuns& run : runs) recordings.push_back(&(run.*which));
  return typical_recording(recordings);
}

std::vector<SimulatedStep> simulate_steps(std::span<const RecordedRuns> runs) {
  const RecordedRuns& first = runs.front();
  std::vector<std::vector<double>> serial_times(first.steps.size());
  for (const RecordedRuns& run : runs) {
    if (run.steps.size() != first.steps.size()) continue;  // A random operator sent it another way.
    for (std::size_t i = 0; i < run.steps.size(); ++i) serial_times[i].push_back(run.steps[i].seconds);
    for (std::size_t call = 0; call < run.traced.size(); ++call) {
      const std::size_t step = run.step_of_call[call];
      if (step < run.steps.size()) serial_times[step].back() -= run.traced[call].seconds;
    }
  }

  std::vector<SimulatedStep> sums;
  std::vector<std::size_t> sum_of_step;
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < first.steps.size(); ++i) {
    const auto [place, is_new] = places.emplace(identity_of(first.steps[i]), sums.size());
    if (is_new) sums.emplace_back(SimulatedStep{first.steps[i]}).step.seconds = 0;
    SimulatedStep& sum = sums[sum_of_step.emplace_back(place->second)];
    const double serial = std::max(lower_quartile(serial_times[i]), 0.0);
    sum.step.seconds += serial;
    sum.serial_seconds += serial;
    sum.simulated_seconds += serial;
  }
  const Recording traced = typical_of(runs, &RecordedRuns::traced);
  for (std::size_t call = 0; call < traced.size(); ++call) {
    if (first.step_of_call[call] == first.steps.size()) continue;
    SimulatedStep& sum = sums[sum_of_step[first.step_of_call[call]]];
    sum.step.seconds += simulate_job(traced[call].tasks, 1);
    sum.simulated_seconds += simulate_job(traced[call].tasks, traced[call].threads);
  }
  return sums;
}

std::string percent_text(double share) { return fmt::format("{:.0f}%", share * 100); }

// The steps that take the most time beyond what perfect sharing would.
std::string laggards_text(const SimulatedCores& machine) {
  std::vector<SimulatedStep> steps = machine.steps;
  std::ranges::stable_sort(steps, std::greater(), [&](const SimulatedStep& entry) {
    return entry.simulated_seconds - entry.step.seconds / machine.cores;
  });
  steps.resize(std::min(steps.size(), kSimulatedStepsShown));
  Table table("rrrrlll");
  table.add_row({"simulated", "one core", "serial", "tasks", "kernel", "output", "nodes"});
  for (const auto& [step, serial_seconds, simulated_seconds] : steps) {
    table.add_row({format_seconds(simulated_seconds), format_seconds(step.seconds), format_seconds(serial_seconds),
                   std::to_string(step.tasks), kernel_label(step), to_string(step.output_shape), nodes_label(step)});
  }
  return fmt::format("\n  The steps that lose the most time on {} cores:\n\n{}", machine.cores, table.text("  "));
}

}  // namespace

RecordedRuns record_runs(FunctionRef<void(Trace*)> run) {
  Trace trace;
  RecordedRuns runs{record_tasks([&] { run(nullptr); }), record_tasks([&] { run(&trace); })};
  for (StepReport& step : trace.report.steps) {
    if (step.bands == 0 || step.starts_bands) {
      runs.steps.push_back(std::move(step));
      continue;
    }
    // Steps that run band by band have their tasks in common.
    StepReport& first = runs.steps.back();
    first.kernel += ", " + step.kernel;
    first.nodes.insert(first.nodes.end(), step.nodes.begin(), step.nodes.end());
    first.output_shape = step.output_shape;
    first.bytes += step.bytes;
    first.seconds += step.seconds;
  }
  std::size_t step = 0;
  for (const RecordedCall& call : runs.traced) {
    const double start = std::chrono::duration<double>(call.start - trace.start).count();
    while (step < runs.steps.size() && runs.steps[step].start_seconds + runs.steps[step].seconds < start) ++step;
    const bool is_within = step < runs.steps.size() && runs.steps[step].start_seconds <= start;
    runs.step_of_call.push_back(is_within ? step : runs.steps.size());
  }
  return runs;
}

SimulatedCores simulate_cores(std::span<const RecordedRuns> runs, int cores) {
  const Recording plain = typical_of(runs, &RecordedRuns::plain);
  SimulatedCores machine{.cores = cores,
                         .seconds = simulate_recording(plain),
                         .serial_seconds = serial_seconds_in(plain),
                         .one_core_seconds = serial_seconds_in(plain) + task_seconds_in(plain),
                         .steps = simulate_steps(runs)};
  for (const StepReport& step : runs.front().steps) machine.bytes += step.bytes;
  return machine;
}

std::string to_text(const Simulation& simulation) {
  Table table("rrrrrr");
  table.add_row({"cores", "simulated", "speed-up", "efficiency", "serial", "GB/s"});
  for (const SimulatedCores& machine : simulation.machines) {
    const double speedup = simulation.one_core_seconds / machine.seconds;
    table.add_row({std::to_string(machine.cores), format_seconds(machine.seconds), fmt::format("{:.1f}x", speedup),
                   percent_text(speedup / machine.cores), format_seconds(machine.serial_seconds),
                   fmt::format("{:.0f}", machine.bytes / machine.seconds / 1e9)});
  }
  return fmt::format(
      "{}, batch {}, simulated from its tasks' times on one core, where a run takes {}.\n"
      "Real cores also share memory and caches, and will do worse.\n\n{}{}",
      printable(simulation.label), simulation.samples, format_seconds(simulation.one_core_seconds), table.text("  "),
      laggards_text(*std::ranges::max_element(simulation.machines, {}, &SimulatedCores::cores)));
}

Json to_json(const Simulation& simulation) {
  Json machines = Json::array();
  for (const SimulatedCores& machine : simulation.machines) {
    Json steps = Json::array();
    for (const auto& [step, serial_seconds, simulated_seconds] : machine.steps) {
      steps.push_back(step_identity_json(step));
      steps.back().update({{"one_core_seconds", step.seconds},
                           {"serial_seconds", serial_seconds},
                           {"simulated_seconds", simulated_seconds}});
    }
    machines.push_back({{"cores", machine.cores},
                        {"simulated_seconds", machine.seconds},
                        {"speedup", simulation.one_core_seconds / machine.seconds},
                        {"serial_seconds", machine.serial_seconds},
                        {"bytes_per_second", machine.bytes / machine.seconds},
                        {"steps", std::move(steps)}});
  }
  return {{"model", simulation.label},
          {"batch", simulation.samples},
          {"one_core_seconds", simulation.one_core_seconds},
          {"machines", std::move(machines)}};
}

}  // namespace tindra
