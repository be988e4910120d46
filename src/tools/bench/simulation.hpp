#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/run/introspection.hpp"
#include "tools/bench/task_recording.hpp"
#include "tools/json.hpp"

// How a model would run on more cores than the machine has. Nothing here is a measured time of those cores.

namespace tindra {

struct Trace;

// The tasks of two runs. The traced one tells whose they are, and the other how the run really goes.
struct RecordedRuns {
  Recording plain;
  Recording traced;
  std::vector<StepReport> steps;
  std::vector<std::size_t> step_of_call;  // For each call in `traced`. The number of steps stands for none.
};

// `run` runs a session that was opened for the simulated number of threads, with a trace if it gets one.
RecordedRuns record_runs(FunctionRef<void(Trace*)> run);

// With all the cores to itself. The slices of a batch are summed.
struct SimulatedStep {
  StepReport step;            // With its time on one core.
  double serial_seconds = 0;  // The part of that outside tasks that threads can share.
  double simulated_seconds = 0;
};

struct SimulatedCores {
  int cores = 1;
  double seconds = 0;
  double serial_seconds = 0;
  double one_core_seconds = 0;  // Of the same tasks, one after another.
  double bytes = 0;             // That the steps read and write, each counted once.
  std::vector<SimulatedStep> steps;
};

SimulatedCores simulate_cores(std::span<const RecordedRuns> runs, int cores);

// One model at one batch size.
struct Simulation {
  std::string label;
  std::int64_t samples = 1;
  double one_core_seconds = 0;  // By the quickest plan, whether for one thread or for more.
  std::vector<SimulatedCores> machines;
};

std::string to_text(const Simulation& simulation);
Json to_json(const Simulation& simulation);

}  // namespace tindra
