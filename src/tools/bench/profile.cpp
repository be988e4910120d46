#include "tools/bench/profile.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/shape.hpp"
#include "tools/bench/statistics.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

double total_seconds(const PlanReport& run) {
  double seconds = 0;
  for (const StepReport& step : run.steps) seconds += step.seconds;
  return seconds;
}

// Entries of one key become one, in the place of the first.
std::vector<ProfileEntry> sum_by(const std::vector<ProfileEntry>& entries, std::string (*key_of)(const StepReport&)) {
  std::vector<ProfileEntry> sums;
  std::map<std::string, std::size_t> places;
  for (const ProfileEntry& entry : entries) {
    const auto [place, is_new] = places.emplace(key_of(entry.step), sums.size());
    if (is_new) {
      sums.push_back(entry);
      continue;
    }
    ProfileEntry& sum = sums[place->second];
    sum.count += entry.count;
    sum.step.seconds += entry.step.seconds;
    sum.step.flops += entry.step.flops;
    sum.step.nominal_flops += entry.step.nominal_flops;
    sum.step.bytes += entry.step.bytes;
  }
  return sums;
}

std::vector<ProfileEntry> slowest_first(std::vector<ProfileEntry> entries) {
  std::ranges::stable_sort(entries, std::greater(), [](const ProfileEntry& entry) { return entry.step.seconds; });
  return entries;
}

double ratio_or_zero(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

struct Rates {
  double share_of_run;
  double flops;
  double nominal_flops;
  double bytes;
  double share_of_compute;
  double share_of_memory;  // Above 1 where the data stays in a cache.
};

Rates rates_of(const StepReport& step, const Profile& profile) {
  const double flops = ratio_or_zero(step.flops, step.seconds);
  const double bytes = ratio_or_zero(step.bytes, step.seconds);
  return {ratio_or_zero(step.seconds, profile.seconds),
          flops,
          ratio_or_zero(step.nominal_flops, step.seconds),
          bytes,
          ratio_or_zero(flops, profile.ceilings.flops_per_second),
          ratio_or_zero(bytes, profile.ceilings.memory_bytes_per_second)};
}

// Every table starts with the same columns of figures.
class ProfileTable {
 public:
  ProfileTable(const Profile& profile, const std::string& alignment, const std::vector<std::string>& headings)
      : profile_(profile), table_("rrrrrrr" + alignment) {
    const bool saves_work = std::ranges::any_of(profile.steps, [](const ProfileEntry& e) { return saves(e.step); });
    add({"time", "share", "GFLOP/s", "of peak", saves_work ? "nominal" : "", "GB/s", "of peak"}, headings);
  }

  void add(const StepReport& step, const std::vector<std::string>& cells) {
    const Rates rates = rates_of(step, profile_);
    const auto billions = [](double rate) { return rate > 0 ? fmt::format("{:.1f}", rate / 1e9) : ""; };
    const auto percent = [](double share) { return share > 0 ? fmt::format("{:.0f}%", share * 100) : ""; };
    add({format_seconds(step.seconds), fmt::format("{:.1f}%", rates.share_of_run * 100), billions(rates.flops),
         percent(rates.share_of_compute), saves(step) ? billions(rates.nominal_flops) : "", billions(rates.bytes),
         percent(rates.share_of_memory)},
        cells);
  }

  std::string text() const { return table_.text("  "); }

 private:
  static bool saves(const StepReport& step) { return step.nominal_flops > step.flops; }

  void add(std::vector<std::string> figures, const std::vector<std::string>& cells) {
    figures.insert(figures.end(), cells.begin(), cells.end());
    table_.add_row(std::move(figures));
  }

  const Profile& profile_;
  Table table_;
};

std::string steps_table(const Profile& profile, std::size_t shown) {
  std::vector<std::size_t> order(profile.steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return profile.steps[i].step.seconds; });
  order.resize(shown);
  std::ranges::sort(order);
  ProfileTable table(profile, "rrlll", {"tasks", "step", "kernel", "output", "nodes"});
  for (const std::size_t i : order) {
    const StepReport& step = profile.steps[i].step;
    table.add(step, {std::to_string(step.tasks), std::to_string(i), kernel_label(step), to_string(step.output_shape),
                     nodes_label(step)});
  }
  return table.text();
}

std::string totals_table(const Profile& profile, const std::vector<ProfileEntry>& totals, const std::string& heading,
                         std::string (*label_of)(const StepReport&)) {
  ProfileTable table(profile, "rl", {"calls", heading});
  for (const ProfileEntry& total : totals) table.add(total.step, {std::to_string(total.count), label_of(total.step)});
  return table.text();
}

std::string operator_label(const StepReport& step) { return step.operation; }

Json figures_json(Json json, const ProfileEntry& entry, const Profile& profile) {
  const Rates rates = rates_of(entry.step, profile);
  json.update({{"calls", entry.count},
               {"seconds", entry.step.seconds},
               {"share", rates.share_of_run},
               {"flops", entry.step.flops},
               {"nominal_flops", entry.step.nominal_flops},
               {"bytes", entry.step.bytes},
               {"flops_per_second", rates.flops},
               {"bytes_per_second", rates.bytes},
               {"share_of_compute_ceiling", rates.share_of_compute},
               {"share_of_memory_ceiling", rates.share_of_memory}});
  return json;
}

}  // namespace

std::string kernel_label(const StepReport& step) {
  const bool is_evident = step.backend == "cpu" || step.kernel.find(step.backend) != std::string::npos;
  return is_evident ? step.kernel : fmt::format("{} ({})", step.kernel, step.backend);
}

std::string nodes_label(const StepReport& step) {
  if (step.nodes.size() < 2) return join(step.nodes);
  return fmt::format("{} +{}", step.nodes.front(), step.nodes.size() - 1);
}

std::string identity_of(const StepReport& step) { return step.kernel + '\n' + join(step.nodes); }

Json step_identity_json(const StepReport& step) {
  return {{"kernel", step.kernel}, {"operator", step.operation},        {"backend", step.backend},
          {"nodes", step.nodes},   {"output_shape", step.output_shape}, {"tasks", step.tasks}};
}

Profile make_profile(std::span<const PlanReport> runs, MachineCeilings ceilings) {
  TINDRA_ASSERT(!runs.empty());
  std::vector<std::pair<double, const PlanReport*>> by_length;
  for (const PlanReport& run : runs) by_length.emplace_back(total_seconds(run), &run);
  std::ranges::sort(by_length);
  Profile profile{.typical_run = *by_length[by_length.size() / 2].second, .ceilings = std::move(ceilings)};

  // A random operator can send runs down different branches. Those that took the typical one count.
  std::vector<const PlanReport*> alike;
  for (const PlanReport& run : runs) {
    if (std::ranges::equal(run.steps, profile.typical_run.steps, {}, &StepReport::kernel, &StepReport::kernel)) {
      alike.push_back(&run);
    }
  }
  profile.runs = std::ssize(alike);
  for (std::size_t i = 0; i < profile.typical_run.steps.size(); ++i) {
    std::vector<double> times;
    times.reserve(alike.size());
    for (const PlanReport* run : alike) times.push_back(run->steps[i].seconds);
    StepReport& step = profile.steps.emplace_back(ProfileEntry{profile.typical_run.steps[i]}).step;
    step.seconds = median(std::move(times));
    profile.seconds += step.seconds;
  }
  if (profile.typical_run.batch_slice > 0) profile.steps = sum_by(profile.steps, identity_of);
  profile.operators = slowest_first(sum_by(profile.steps, operator_label));
  profile.kernels = slowest_first(sum_by(profile.steps, kernel_label));
  return profile;
}

std::string to_text(const Profile& profile, std::size_t most_steps) {
  const std::size_t steps = profile.steps.size();
  const std::size_t shown = most_steps == 0 ? steps : std::min(most_steps, steps);
  std::string text =
      fmt::format("  {} steps take {} (medians of {} runs) in an arena of {}", steps, format_seconds(profile.seconds),
                  profile.runs, format_bytes(profile.typical_run.arena_bytes));
  if (profile.typical_run.batch_slice > 0)
    text += fmt::format(", {} samples at a time", profile.typical_run.batch_slice);
  if (profile.ceilings.flops_per_second == 0) {
    text += ".\n  Each step was waited for, which a run does not do. A GPU's peaks are not measured.\n\n";
  } else {
    text += fmt::format(".\n  Measured peaks: {:.0f} GFLOP/s with {}, {:.1f} GB/s from memory.\n\n",
                        profile.ceilings.flops_per_second / 1e9, profile.ceilings.instruction_set,
                        profile.ceilings.memory_bytes_per_second / 1e9);
  }
  text += steps_table(profile, shown);
  if (shown < steps) {
    text += fmt::format("  ... and {} quicker steps.\n\n", steps - shown);
    text += totals_table(profile, profile.kernels, "kernel", kernel_label);
  }
  return text + "\n" + totals_table(profile, profile.operators, "operator", operator_label);
}

Json to_json(const Profile& profile) {
  Json steps = Json::array();
  Json operators = Json::array();
  for (const ProfileEntry& entry : profile.steps) {
    steps.push_back(figures_json(step_identity_json(entry.step), entry, profile));
  }
  for (const ProfileEntry& entry : profile.operators) {
    operators.push_back(figures_json({{"operator", entry.step.operation}}, entry, profile));
  }
  return {{"runs", profile.runs},
          {"seconds", profile.seconds},
          {"arena_bytes", profile.typical_run.arena_bytes},
          {"batch_slice", profile.typical_run.batch_slice},
          {"ceilings",
           {{"instruction_set", profile.ceilings.instruction_set},
            {"flops_per_second", profile.ceilings.flops_per_second},
            {"bytes_per_second", profile.ceilings.memory_bytes_per_second}}},
          {"steps", std::move(steps)},
          {"operators", std::move(operators)}};
}

void add_trace_events(const Profile& profile, int number, const std::string& title, TraceFile& trace) {
  trace.name_process(number, title);
  for (const StepReport& step : profile.typical_run.steps)
    trace.add({step.operation, step.kernel, step.start_seconds, step.seconds, number, number},
              step_identity_json(step));
}

}  // namespace tindra
