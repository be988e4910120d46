#include "tools/quantize/probes.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/run/introspection.hpp"
#include "tools/quantize/stages.hpp"

namespace tindra::quantizing {
namespace {

constexpr int kTimedRuns = 4;
constexpr double kFlopsOfProbing = 2e12;  // About half a minute on two cores.
constexpr double kMostProbedSamples = 16;

class Prober {
 public:
  Prober(Variants& variants, const Examiner& examiner, int threads)
      : variants_(variants),
        examiner_(examiner),
        outputs_(output_values(examiner)),
        stages_(variants.original(), variants.layers(), outputs_, threads) {}

  void add_sample(const NamedTensors& inputs) {
    states_.push_back(stages_.start(inputs));
    expected_.push_back(run_to_end(states_.back(), {}));
  }

  // Layers must come in running order.
  double damage_of(std::size_t index, Form form) {
    const Layer& layer = variants_.layers()[index];
    for (; stage_ < stages_.stage_of(layer.uses.front().node); ++stage_) {
      for (Values& values : states_) {
        stages_.run(stage_, values);
        stages_.forget(stage_, values, outputs_);
      }
    }
    Forms forms(variants_.layers().size(), Form::kFloat32);
    forms[index] = form;
    const Model edited = variants_.make(forms, Purpose::kProbing);
    Replacements replacements;
    for (const WeightUse& use : layer.uses) {
      const std::size_t stage = stages_.stage_of(use.node);
      if (!replacements.contains(stage)) replacements[stage] = stages_.open(edited, stage);
    }
    std::map<ValueId, AccuracyMeter> meters;
    for (const GraphPort& port : examiner_.outputs()) meters.try_emplace(port.value, port.name, examiner_.budget());
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const Values actual = run_to_end(states_[i], replacements);
      for (auto& [id, meter] : meters) meter.add(actual.at(id), expected_[i].at(id));
    }
    double damage = 0;
    for (const auto& [id, meter] : meters) damage += meter.damage();
    return damage;
  }

 private:
  using Replacements = std::map<std::size_t, std::optional<Session>>;

  static std::set<ValueId> output_values(const Examiner& examiner) {
    std::set<ValueId> values;
    for (const GraphPort& port : examiner.outputs()) values.insert(port.value);
    return values;
  }

  Values run_to_end(Values values, const Replacements& replacements) const {
    for (std::size_t stage = stage_; stage < stages_.count(); ++stage) {
      const auto other = replacements.find(stage);
      stages_.run(stage, values, other != replacements.end() && other->second ? &*other->second : nullptr);
      stages_.forget(stage, values, outputs_);
    }
    return values;
  }

  Variants& variants_;
  const Examiner& examiner_;
  std::set<ValueId> outputs_;
  Stages stages_;
  std::size_t stage_ = 0;
  std::vector<Values> states_;  // For each sample, as it enters that stage.
  std::vector<Values> expected_;
};

}  // namespace

LayerTimes time_layers(const Session& original, const Graph& graph, const std::vector<Layer>& layers,
                       const NamedTensors& inputs) {
  std::map<std::string_view, std::size_t> layer_of;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (const WeightUse& use : layers[i].uses) layer_of.emplace(graph.node(use.node).name, i);
  }
  LayerTimes times{.seconds = std::vector<double>(layers.size(), HUGE_VAL)};
  for (int run = 0; run < kTimedRuns; ++run) {
    std::vector<double> seconds(layers.size());
    times.flops = 0;
    for (const StepReport& step : trace_run(original, inputs).steps) {
      times.flops += step.nominal_flops;
      const auto own =
          std::ranges::find_if(step.nodes, [&](const std::string& name) { return layer_of.contains(name); });
      if (own != step.nodes.end()) seconds[layer_of.at(*own)] += step.seconds;
    }
    std::ranges::transform(times.seconds, seconds, times.seconds.begin(), std::ranges::min);
  }
  return times;
}

std::vector<double> measure_damage(Variants& variants, const Forms& forms, const Examiner& examiner, Samples& samples,
                                   double flops, int threads, const Progress& progress) {
  const std::int64_t probes = std::ssize(forms) - std::ranges::count(forms, Form::kFloat32);
  std::vector<double> damage(forms.size());
  if (probes == 0) return damage;
  Prober prober(variants, examiner, threads);
  // A probe runs half of the model, on average.
  const double affordable = kFlopsOfProbing / std::max(static_cast<double>(probes) * flops / 2, 1.0);
  const std::int64_t count =
      std::min(static_cast<std::int64_t>(std::clamp(affordable, 1.0, kMostProbedSamples)), samples.calibration_count());
  for (std::int64_t i = 0; i < count; ++i) {
    samples.with_calibration_sample(i * samples.calibration_count() / count,
                                    [&](const NamedTensors& inputs) { prober.add_sample(inputs); });
  }
  std::int64_t done = 0;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (forms[i] == Form::kFloat32) continue;
    tell(progress, "ranking layers", done++, probes);
    damage[i] = prober.damage_of(i, forms[i]);
  }
  return damage;
}

}  // namespace tindra::quantizing
