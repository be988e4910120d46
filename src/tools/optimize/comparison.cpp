#include "tools/optimize/comparison.hpp"
#include "tools/inputs/decoder_inputs.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/cancellation.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/validate.hpp"
#include "passes/simplify.hpp"
#include "runtime/load/load.hpp"
#include "tensor/dtype.hpp"
#include "tools/randomness.hpp"
#include "tools/verify/allowance.hpp"
#include "tools/verify/quantization.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

struct ExpectedRun {
  NamedTensors inputs;
  std::vector<Tensor> outputs;
};

double usual_tolerance(DType type) {
  if (type == DType::kFloat16) return 1e-2;
  return is_float(type) && bits_of(type) <= 16 ? 5e-2 : 1e-4;
}

constexpr std::chrono::seconds kPatienceWithLoops{15};

Session open_unsimplified(const Model& model, int threads) {
  std::vector<std::string> rules = simplify_rule_names(Target::kPortable);
  // A node that stayed would run the very same expansion, on the reference back end.
  std::erase(rules, kSweepStepNames[kExpand]);
  return open_session(model.clone(), {.threads = threads, .disabled_rules = std::move(rules)});
}

// Ways to change the size of the n-th dynamic axis, from the most searching to the most likely to suit the model.
// Sizes of 2 to 4 are left alone, being most often channels.
using Resizing = std::int64_t (*)(std::int64_t size, std::int64_t n);
constexpr std::array<Resizing, 3> kResizings = {
    [](std::int64_t size, std::int64_t n) { return size <= 1   ? size + 1
                                                   : size <= 4 ? size
                                                               : size / 2 + 1 + 2 * n; },
    [](std::int64_t size, std::int64_t) { return size <= 1   ? size + 1
                                                 : size <= 4 ? size
                                                             : size + 32; },
    [](std::int64_t size, std::int64_t) { return size <= 1 ? size + 1 : size; },
};

// The shapes of `inputs` with their dynamic axes resized. Empty if that changes nothing.
ShapeChoices resized_shapes(const Graph& graph, const NamedTensors& inputs, Resizing resize) {
  ShapeChoices choices;
  std::map<std::string, std::int64_t> size_by_name;
  bool changed = false;
  std::int64_t axes = 0;
  for (const GraphPort& port : graph.inputs()) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() || !port.type.containers.empty()) continue;
    Shape& shape = choices.shapes[port.name] = given->second.shape();
    for (std::size_t i = 0; i < port.type.shape.size(); ++i) {
      const DeclaredType::Axis& axis = port.type.shape[i];
      if (axis.size >= 0) continue;
      const std::int64_t size = resize(shape[i], axes++ % 4);
      shape[i] = axis.name.empty() ? size : size_by_name.emplace(axis.name, size).first->second;
    }
    changed = changed || shape != given->second.shape();
  }
  return changed ? with_consistent_lengths(graph, std::move(choices)) : ShapeChoices();
}

bool has_dynamic_axes(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(), [](const GraphPort& port) {
    return std::ranges::any_of(port.type.shape, [](const DeclaredType::Axis& axis) { return axis.size < 0; });
  });
}

class ModelComparer {
 public:
  ModelComparer(const Model& original, const OptimizeOptions& options)
      : original_(original), flow_(original.graph), options_(options) {}

  ModelComparison compare_with(const Model& optimized) {
    run_original();
    find_repeatable_outputs(optimized);
    if (!expected_.empty() && repeatable_.empty())
      return {.caveats = {"the original gives different results each time it runs"}};
    std::optional<Session> session;
    for (const ExpectedRun& expected : expected_) {
      RunComparison& run = result_.runs.emplace_back();
      for (const auto& [name, tensor] : expected.inputs) run.input_shapes[name] = tensor.shape();
      try {
        if (!session) session = open_unsimplified(optimized, options_.threads);
        const std::vector<Tensor> actual = session->run(expected.inputs);
        run.outputs = compare_outputs(actual, expected.outputs);
        if (!options_.tolerance) allow_for_coarse_rounding(run.outputs, actual, expected);
      } catch (const Error& error) {
        run.error = error.what();
      }
    }
    note_empty_evidence();
    return std::move(result_);
  }

 private:
  // Told from the graphs, since a few draws often come out the same twice. A rewrite that adds or removes chance is
  // wrong, so an output is left out only if both models draw for it.
  void find_repeatable_outputs(const Model& optimized) {
    const std::vector<bool> before = find_random_outputs(original_.graph);
    const std::vector<bool> after = find_random_outputs(optimized.graph);
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!before[i] || !after[i]) {
        repeatable_.push_back(i);
      } else {
        result_.caveats.push_back(
            fmt::format("output '{}', which depends on random numbers", printable(original_.graph.outputs()[i].name)));
      }
    }
  }

  void run_original() {
    InputOptions first = options_.inputs;
    first.shapes = {};  // Those are part of both models by now.
    const bool user_chose = !first.files.empty() || !first.tensors.empty();
    // A loop that ends on real data need not end on random data.
    bool has_loop = false;
    for_each_node(original_.graph, [&](const Graph&, const Node& node) { has_loop = has_loop || node.is("Loop"); });
    const auto deadline = std::chrono::steady_clock::now() + kPatienceWithLoops;
    const auto give_up_when_late = [&] {
      TINDRA_REQUIRE(user_chose || !has_loop || std::chrono::steady_clock::now() < deadline, kLimitExceeded,
                     "it has a Loop, and has not ended after {} s", kPatienceWithLoops.count());
      return false;
    };
    const StopScope scope(give_up_when_late);
    try {
      const Session session = open_unsimplified(original_, options_.threads);
      NamedTensors inputs = make_inputs(original_, first).tensors;
      expected_.push_back({inputs, session.run(inputs)});
      if (has_dynamic_axes(original_.graph)) run_original_at_another_size(session, inputs);
    } catch (const Error& error) {
      const bool can_run = error.code() != ErrorCode::kUnsupported;
      if (can_run && user_chose) throw;
      result_.caveats.push_back(fmt::format("the original does not run{}: {}",
                                            can_run ? " on random inputs; give it real ones" : " in Tindra",
                                            error.what()));
    }
  }

  void run_original_at_another_size(const Session& session, const NamedTensors& first) {
    std::string reason = "none was found";
    for (const Resizing resize : kResizings) {
      const InputOptions other{.shapes = resized_shapes(original_.graph, first, resize), .seed = options_.inputs.seed};
      if (other.shapes.empty()) continue;
      try {
        const NamedTensors inputs = make_inputs(original_, other).tensors;
        expected_.push_back({inputs, session.run(inputs)});
        return;
      } catch (const Error& error) {
        reason = fmt::format("the original fails at the others tried: {}", error.what());
      }
    }
    result_.caveats.push_back(fmt::format("a second size of the dynamic axes, as {}", reason));
  }

  std::vector<OutputComparison> compare_outputs(const std::vector<Tensor>& actual,
                                                const std::vector<Tensor>& expected) const {
    std::vector<OutputComparison> outputs;
    outputs.reserve(repeatable_.size());
    for (const std::size_t i : repeatable_) {
      outputs.push_back({original_.graph.outputs()[i].name, measure_difference(actual[i], expected[i]),
                         options_.tolerance.value_or(usual_tolerance(expected[i].type()))});
    }
    return outputs;
  }

  // An output may be float32 although the model works in float16, or in quantised steps where a last bit can move a
  // value by a whole one. What that does is found as `verify` finds it.
  void allow_for_coarse_rounding(std::vector<OutputComparison>& outputs, const std::vector<Tensor>& actual,
                                 const ExpectedRun& expected) {
    std::optional<Allowance> allowance;
    std::vector<ValueId> values;
    for (const GraphPort& port : original_.graph.outputs()) values.push_back(port.value);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t place = repeatable_[i];
      const Coarseness& coarseness = flow_.precision().up_to(values[place]);
      if (outputs[i].passed() || !coarseness.is_coarse()) continue;
      if (!allowance) {
        const Coarseness& whole = flow_.precision().whole();
        const Noise noise{.jitter = kShareForEveryStep * std::max(whole.rounding, step_rounding(DType::kFloat32)),
                          .moves_steps = whole.is_quantized,
                          .activation_step = kStepsOverRounding};
        allowance.emplace(std::vector{NoisyModel{&flow_, expected.inputs, values, expected.outputs}}, noise,
                          options_.threads);
      }
      const Finding finding = allowance->weigh(place, actual[place], expected.outputs[place], coarseness);
      outputs[i].is_rounding = finding.is_rounding;
      if (finding.is_rounding && !finding.tells)
        result_.caveats.push_back(fmt::format("output '{}' {}", printable(outputs[i].name), finding.reason));
    }
  }

  void note_empty_evidence() {
    for (std::size_t i = 0; !result_.runs.empty() && i < repeatable_.size(); ++i) {
      const auto shows_nothing = [&](const RunComparison& run) {
        if (!run.passed()) return false;
        const Difference& difference = run.outputs[i].difference;
        if (run.outputs[i].is_rounding) return false;
        return difference.elements == 0 || difference.has_no_number();
      };
      if (!std::ranges::all_of(result_.runs, shows_nothing)) continue;
      result_.caveats.push_back(fmt::format("output '{}', which holds no finite number on these inputs",
                                            printable(original_.graph.outputs()[repeatable_[i]].name)));
    }
  }

  const Model& original_;
  const Dataflow flow_;
  const OptimizeOptions& options_;
  std::vector<ExpectedRun> expected_;
  std::vector<std::size_t> repeatable_;  // The places of the outputs that are compared.
  ModelComparison result_;
};

}  // namespace

bool RunComparison::passed() const { return error.empty() && std::ranges::all_of(outputs, &OutputComparison::passed); }

bool ModelComparison::passed() const { return std::ranges::all_of(runs, &RunComparison::passed); }

ModelComparison compare_models(const Model& original, const Model& optimized, const OptimizeOptions& options) {
  return ModelComparer(original, options).compare_with(optimized);
}

}  // namespace tindra
