#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/run/introspection.hpp"
#include "tools/json.hpp"
#include "tools/trace_file.hpp"

namespace tindra {

// A step, or several summed.
struct ProfileEntry {
  StepReport step;  // With its median time.
  std::int64_t count = 1;
};

struct Profile {
  std::int64_t runs = 0;
  double seconds = 0;                   // Of all steps together.
  std::vector<ProfileEntry> steps;      // In running order. The slices of a batch are summed.
  std::vector<ProfileEntry> operators;  // Slowest first.
  std::vector<ProfileEntry> kernels;    // Likewise.
  PlanReport typical_run;               // The one of median length, as it happened.
  MachineCeilings ceilings;
};

std::string kernel_label(const StepReport& step);
std::string nodes_label(const StepReport& step);  // The first, and how many more.
std::string identity_of(const StepReport& step);  // The same for a step in every slice of a batch.
Json step_identity_json(const StepReport& step);

// From one or more traced runs on the same inputs.
Profile make_profile(std::span<const PlanReport> runs, MachineCeilings ceilings);

std::string to_text(const Profile& profile, std::size_t most_steps);  // The slowest `most_steps`, or all for 0.
Json to_json(const Profile& profile);

// Appends the typical run to a trace, as the process `number`.
void add_trace_events(const Profile& profile, int number, const std::string& title, TraceFile& trace);

}  // namespace tindra
