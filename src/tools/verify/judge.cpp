#include "tools/verify/judge.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/verify/matching.hpp"
#include "tools/verify/overflow.hpp"
#include "tools/verify/quantization.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

double rounding_floor(const OutputCheck& output) {
  return std::max(
      {step_rounding(output.actual.type()), step_rounding(output.expected.type()), output.coarseness.rounding});
}

const char* rounding_name(double rounding) {
  if (rounding == step_rounding(DType::kFloat32)) return "float32";
  return rounding == step_rounding(DType::kFloat16) ? "float16" : "bfloat16";
}

bool is_plainly_right(const OutputCheck& output, const Tolerance& tolerance) {
  if (!output.agreement.difference.mismatch.empty()) return false;
  if (tolerance.is_given()) {
    return output.agreement.outside_tolerance == 0 && output.agreement.difference.unmatched() == 0 &&
           tolerance.budget.shortfall(output.agreement.closeness).empty();
  }
  return output.agreement.difference.unequal == 0 || distance(output.actual, output.expected) <= rounding_floor(output);
}

std::string plainly_right_reason(const OutputCheck& output, const Tolerance& tolerance) {
  if (output.agreement.difference.unequal == 0) return "is identical";
  const Closeness& closeness = output.agreement.closeness;
  if (tolerance.budget.applies_to(closeness)) return fmt::format("is within the budget: {}", to_string(closeness));
  if (tolerance.limits_elements()) return fmt::format("is within {} in every element", to_string(tolerance));
  if (tolerance.is_given()) return "is of a kind that the budget does not limit";
  return fmt::format("is off by {:.1e}, which is rounding: a single {} step may be off by {:.1e}",
                     distance(output.actual, output.expected), rounding_name(rounding_floor(output)),
                     rounding_floor(output));
}

// `weigh` says what rounding can do to this output, and is asked only if that decides.
void judge_output(OutputCheck& output, const Tolerance& tolerance, bool carries_fault, FunctionRef<Finding()> weigh) {
  const Difference& difference = output.agreement.difference;
  const double error = output_distance(output.actual, output.expected, output.coarseness);
  output.outcome = Outcome::kFailed;
  if (!difference.mismatch.empty()) {
    output.reason = "has " + difference.mismatch;
  } else if (carries_fault && !tolerance.is_given() && std::isfinite(error)) {
    output.reason = fmt::format("is off by {:.1e}", error);
  } else if (is_plainly_right(output, tolerance)) {
    output.outcome = Outcome::kPassed;
    output.reason = plainly_right_reason(output, tolerance);
  } else if (const std::int64_t count = difference.unmatched()) {
    output.reason = fmt::format("has {} elements that are NaN or infinite on one side only", count);
  } else if (const std::string missed = tolerance.budget.shortfall(output.agreement.closeness); !missed.empty()) {
    output.reason = "has " + missed;
  } else if (tolerance.is_given()) {
    output.reason = fmt::format("has {} of {} elements outside {}", output.agreement.outside_tolerance,
                                difference.elements, to_string(tolerance));
  } else {
    Finding finding = weigh();
    output.reason = std::move(finding.reason);
    if (!finding.is_rounding) return;
    output.outcome = finding.tells ? Outcome::kPassed : Outcome::kInconclusive;
    if (output.outcome == Outcome::kInconclusive) output.reason += ", and that much could hide a fault";
  }
}

std::string fault_reason(const Divergence& fault) {
  if (!std::isfinite(fault.error)) {
    return "On the very inputs that it had, one step differs from float64 in shape or in what is NaN or infinite.";
  }
  return fmt::format(
      "That is not rounding: on the very inputs that it had, one step is {:.1e} from float64, and rounding could "
      "explain {:.1e}.",
      fault.error, fault.allowed);
}

void require_applicable_budget(const Budget& budget, std::span<const OutputCheck> outputs) {
  Closeness any;
  for (const OutputCheck& output : outputs) {
    // Such an output has no figures, and gets a verdict of its own.
    if (output.agreement.difference.finite == 0 && !output.agreement.difference.must_be_exact) return;
    any = worst_of(any, output.agreement.closeness);
  }
  require_applicable(budget, any);
}

// Adds what the steps show to what the outputs did.
void judge_steps(CaseCheck& check, LockstepResult lockstep, const VerifyOptions& options, bool share_steps) {
  const bool has_tolerance = options.tolerance.is_given();
  const bool has_answers = !options.expect.empty() || !options.answers.empty();
  check.steps = std::move(lockstep.steps);
  if (lockstep.fault && (!has_tolerance || check.outcome == Outcome::kFailed)) {
    if (check.outcome == Outcome::kPassed)
      check.reason = "A value inside the model is wrong, though no output shows it.";
    check.outcome = Outcome::kFailed;
    check.reason += " " + fault_reason(*lockstep.fault);
    check.divergence = std::move(lockstep.fault);
  } else if (!share_steps) {
    check.blames_no_step = true;
    if (!lockstep.jump || check.outcome == Outcome::kPassed) return;
    check.reason +=
        " The models do not share their quantisation, so the layers are ranked by the error that each adds.";
    check.divergence = std::move(lockstep.jump);
  } else if (check.outcome != Outcome::kFailed) {
    if (!lockstep.fault)
      check.reason += fmt::format(" Every step is within rounding of float64 ({} compared).", check.steps.size());
  } else if (has_answers) {
    check.reason += fmt::format(" The engine is not at fault: every step is within rounding of float64 ({} compared).",
                                check.steps.size());
  } else if (lockstep.jump) {
    check.reason += " No step is wrong by itself, so the one named is where the error grows the most.";
    check.divergence = std::move(lockstep.jump);
  } else if (has_tolerance) {
    check.reason += " Each step is within rounding of float64, so the tolerance asks for more than the type can give.";
  }
}

}  // namespace

Judge::Judge(const Session& session, const Dataflow& model, const Dataflow& other, const VerifyOptions& options)
    : session_(session), model_(model), other_(other), options_(options) {
  if (&model == &other) {
    for (std::size_t i = 0; i < model.graph().value_id_limit(); ++i) matches_.push_back(static_cast<ValueId>(i));
  } else {
    matches_ = match_values(model, other);
  }
  for (const GraphPort& port : model.graph().outputs()) own_outputs_.push_back(port.value);
  for (const int place : match_ports(model.graph().outputs(), other.graph().outputs(), "outputs")) {
    other_outputs_.push_back(other.graph().outputs()[place].value);
  }
}

NamedTensors Judge::for_other(const NamedTensors& inputs) const {
  const std::vector<GraphPort>& ports = model_.graph().inputs();
  const std::vector<int> places = match_ports(ports, other_.graph().inputs(), "inputs");
  NamedTensors renamed;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto given = inputs.find(ports[i].name);
    if (given == inputs.end() || places[i] < 0) continue;
    const GraphPort& port = other_.graph().inputs()[places[i]];
    const bool are_floats = is_float(given->second.type()) && is_float(port.type.outermost());
    renamed[port.name] = are_floats ? convert(given->second, port.type.element) : given->second;
  }
  return renamed;
}

bool Judge::other_takes(const NamedTensors& inputs) const {
  return std::ranges::all_of(for_other(inputs), [&](const auto& input) {
    return is_container(input.second.type()) ||
           fits(require_port(other_.graph().inputs(), input.first).type, input.second.shape());
  });
}

Coarseness Judge::coarseness_at(std::size_t place) const {
  Coarseness coarseness = model_.precision().up_to(own_outputs_[place]);
  coarseness.include(other_.precision().up_to(other_outputs_[place]));
  return coarseness;
}

// A float's rounding can be tried on either model, but quantisation's only on one that has it.
Allowance Judge::allowance_for(const NamedTensors& inputs, const LockstepResult& lockstep,
                               std::span<const Tensor> own_exact, double rounding) const {
  const int threads = options_.session.threads;
  const bool is_self = &model_ == &other_;
  const bool own_is_quantized = !is_self && model_.precision().whole().is_quantized;
  const bool other_is_quantized = other_.precision().whole().is_quantized;
  std::vector<NoisyModel> models;
  if (other_is_quantized || !own_is_quantized)
    models.push_back({&other_, for_other(inputs), other_outputs_, lockstep.exact_outputs});
  if (own_is_quantized) {
    models.push_back({&model_, inputs, own_outputs_,
                      own_exact.empty() ? Oracle(threads).compute(model_, inputs, own_outputs_)
                                        : std::vector(own_exact.begin(), own_exact.end())});
  }
  const Noise noise{.jitter = kShareForEveryStep * rounding,
                    .moves_steps = own_is_quantized || other_is_quantized,
                    .moves_subnormals = !is_self && rounding == step_rounding(DType::kFloat16),
                    .moves_blocked_weights = !model_.precision().quantizes_like(other_.precision()),
                    .activation_step = kStepsOverRounding};
  Allowance allowance(std::move(models), noise, threads);
  if (is_self && model_.precision().whole().rounding > 0) allowance.include_own_types();
  return allowance;
}

std::vector<LayerError> Judge::rank(const NamedTensors& inputs) const {
  return rank_layers(model_, inputs, {other_, for_other(inputs), matches_, other_outputs_}, options_.session.threads);
}

void Judge::judge(CaseCheck& check, std::span<const Tensor> outputs, std::span<const Tensor> known,
                  const std::function<void(double)>& progress) const {
  const Tolerance& tolerance = options_.tolerance;
  const bool is_self = &model_ == &other_;
  const Baseline baseline{other_, for_other(check.inputs), matches_, other_outputs_};
  OverflowLog own_overflow;
  OverflowLog other_overflow;
  std::optional<LockstepResult> lockstep;
  const auto follow = [&] {
    const Oracle exact = (is_self ? own_overflow : other_overflow).oracle(options_.session.threads);
    lockstep = run_in_lockstep(session_, model_, check.inputs, outputs, baseline, exact, progress);
  };
  if (known.empty()) follow();
  std::vector<std::size_t> places;
  double rounding = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor expected = known.empty() ? with_true_float16(lockstep->exact_outputs[i]) : known[i];
    if (!expected) continue;
    places.push_back(i);
    check.outputs.push_back(
        {.name = model_.graph().outputs()[i].name,
         .actual = outputs[i],
         .expected = expected,
         .agreement = measure_agreement(outputs[i], expected, model_.graph().outputs()[i].name, tolerance),
         .coarseness = coarseness_at(i)});
    rounding = std::max(rounding, rounding_floor(check.outputs.back()));
  }
  require_applicable_budget(tolerance.budget, check.outputs);
  const auto is_right = [&](const OutputCheck& output) { return is_plainly_right(output, tolerance); };
  if (!lockstep && !std::ranges::all_of(check.outputs, is_right)) follow();

  // Right outputs do not show an overflow, as the engine computes float16 in float32.
  std::vector<Tensor> own_exact;
  if (model_.precision().whole().rounding > 0 && !(is_self && lockstep))
    own_exact = own_overflow.oracle(options_.session.threads).compute(model_, check.inputs, own_outputs_);
  for (std::string text : {own_overflow.text("the model"), other_overflow.text("the other model")}) {
    if (!text.empty()) check.overflows.push_back(std::move(text));
  }

  std::optional<Allowance> allowance;
  for (std::size_t i = 0; i < places.size(); ++i) {
    OutputCheck& output = check.outputs[i];
    if (known.empty() && lockstep->follows_engine && !lockstep->carries_fault[places[i]]) {
      output.outcome = tolerance.is_given() ? Outcome::kFailed : Outcome::kInconclusive;
      output.reason = "cannot be held to float64's, since rounding gives a value on the way another shape";
      continue;
    }
    judge_output(output, tolerance, lockstep && lockstep->carries_fault[places[i]], [&] {
      if (!allowance) allowance = allowance_for(check.inputs, *lockstep, own_exact, rounding);
      return allowance->weigh(places[i], output.actual, output.expected, output.coarseness);
    });
  }
  const OutputCheck& worst = *std::ranges::max_element(check.outputs, {}, &OutputCheck::severity);
  check.outcome = worst.outcome;
  check.reason = fmt::format("Output '{}' {}.", printable(worst.name), worst.reason);
  if (lockstep)
    judge_steps(check, std::move(*lockstep), options_, model_.precision().quantizes_like(other_.precision()));
}

}  // namespace tindra
