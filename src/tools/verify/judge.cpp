#include "tools/verify/judge.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/verify/matching.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// One step may be as bad as step_rounding(), but not every step of a model.
constexpr double kShareForEveryStep = 0.25;

// Where rounding alone can explain an error this large, it could hide any fault.
constexpr double kLargestTellingError = 0.1;

double rounding_floor(const OutputCheck& output) {
  return std::max(step_rounding(output.actual.type()), step_rounding(output.expected.type()));
}

bool is_plainly_right(const OutputCheck& output, const Tolerance& tolerance) {
  if (!output.agreement.difference.mismatch.empty()) return false;
  if (tolerance.is_given()) return output.agreement.outside_tolerance == 0;
  return output.agreement.difference.unequal == 0 || distance(output.actual, output.expected) <= rounding_floor(output);
}

std::string plainly_right_reason(const OutputCheck& output, const Tolerance& tolerance) {
  if (output.agreement.difference.unequal == 0) return "is identical";
  if (tolerance.is_given()) return fmt::format("is within {} in every element", to_string(tolerance));
  return fmt::format("is off by {:.1e}, which is rounding: a single {} step may be off by {:.1e}",
                     distance(output.actual, output.expected), name_of(output.actual.type()), rounding_floor(output));
}

// `allowance` is what rounding can do to this output, and is asked for only if that decides.
void judge_output(OutputCheck& output, const Tolerance& tolerance, bool carries_fault,
                  FunctionRef<double()> allowance) {
  const Difference& difference = output.agreement.difference;
  const double error = distance(output.actual, output.expected);
  output.outcome = Outcome::kFailed;
  if (!difference.mismatch.empty()) {
    output.reason = "has " + difference.mismatch;
  } else if (carries_fault && !tolerance.is_given() && std::isfinite(error)) {
    output.reason = fmt::format("is off by {:.1e}", error);
  } else if (is_plainly_right(output, tolerance)) {
    output.outcome = Outcome::kPassed;
    output.reason = plainly_right_reason(output, tolerance);
  } else if (const std::int64_t count = difference.nan_mismatches + difference.infinity_mismatches) {
    output.reason = fmt::format("has {} elements that are NaN or infinite on one side only", count);
  } else if (tolerance.is_given()) {
    output.reason = fmt::format("has {} of {} elements outside {}", output.agreement.outside_tolerance,
                                difference.elements, to_string(tolerance));
  } else if (const double allowed = allowance(); error <= allowed) {
    output.outcome = error <= kLargestTellingError ? Outcome::kPassed : Outcome::kInconclusive;
    output.reason = fmt::format(
        "is off by {:.1e}, which is rounding that this model amplifies: noise of rounding's size, added at every step "
        "of the float64 run, can move it by {:.1e}",
        error, allowed);
  } else {
    output.reason = fmt::format(
        "is off by {:.1e}, which is not rounding: noise of rounding's size, added at every step of the float64 run, "
        "can move it by only {:.1e}",
        error, allowed);
  }
}

const OutputCheck& worst_output(const CaseCheck& check) {
  return *std::ranges::max_element(check.outputs, {}, [](const OutputCheck& output) {
    return std::pair(output.outcome, output.agreement.difference.relative_l2);
  });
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

}  // namespace

Judge::Judge(const Session& session, const Dataflow& model, const Dataflow& other, const VerifyOptions& options)
    : session_(session), model_(model), other_(other), options_(options) {
  if (&model == &other) {
    for (std::size_t i = 0; i < model.graph().value_id_limit(); ++i) matches_.push_back(static_cast<ValueId>(i));
  } else {
    matches_ = match_values(model, other);
  }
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

void Judge::judge(CaseCheck& check, std::span<const Tensor> outputs, std::span<const Tensor> known,
                  const std::function<void(double)>& progress) const {
  const Tolerance& tolerance = options_.tolerance;
  const Baseline baseline{other_, for_other(check.inputs), matches_, other_outputs_};
  std::optional<LockstepResult> lockstep;
  const auto follow = [&] {
    lockstep = run_in_lockstep(session_, model_, check.inputs, outputs, baseline, options_.session.threads, progress);
  };
  if (known.empty()) follow();
  std::vector<std::size_t> places;
  double jitter = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& expected = known.empty() ? lockstep->exact_outputs[i] : known[i];
    if (!expected) continue;
    places.push_back(i);
    check.outputs.push_back({.name = model_.graph().outputs()[i].name,
                             .actual = outputs[i],
                             .expected = expected,
                             .agreement = measure_agreement(outputs[i], expected, tolerance)});
    jitter = std::max(jitter, kShareForEveryStep * rounding_floor(check.outputs.back()));
  }
  const auto is_right = [&](const OutputCheck& output) { return is_plainly_right(output, tolerance); };
  if (!lockstep && !std::ranges::all_of(check.outputs, is_right)) follow();

  std::vector<Tensor> noisy;
  for (std::size_t i = 0; i < places.size(); ++i) {
    judge_output(check.outputs[i], tolerance, lockstep && lockstep->carries_fault[places[i]], [&] {
      const ReferenceInterpreter exact({.float64 = true, .threads = options_.session.threads});
      jitter = std::max(jitter, kShareForEveryStep * lockstep->coarsest_rounding);
      if (noisy.empty()) noisy = other_.compute(exact, baseline.inputs, other_outputs_, jitter);
      const double moved = distance(noisy[places[i]], lockstep->exact_outputs[places[i]]);
      const bool is_coarse = lockstep->quantizes || lockstep->coarsest_rounding > step_rounding(DType::kFloat32);
      return std::isfinite(moved) ? moved * (is_coarse ? kSpreadOfCoarseNoise : 1) : 0;
    });
  }
  const OutputCheck& worst = worst_output(check);
  check.outcome = worst.outcome;
  check.reason = fmt::format("Output '{}' {}.", printable(worst.name), worst.reason);
  if (!lockstep) return;

  check.steps = std::move(lockstep->steps);
  if (lockstep->fault && (!tolerance.is_given() || check.outcome == Outcome::kFailed)) {
    if (check.outcome == Outcome::kPassed)
      check.reason = "A value inside the model is wrong, though no output shows it.";
    check.outcome = Outcome::kFailed;
    check.reason += " " + fault_reason(*lockstep->fault);
    check.divergence = std::move(lockstep->fault);
  } else if (check.outcome != Outcome::kFailed) {
    if (!lockstep->fault)
      check.reason += fmt::format(" Every step is within rounding of float64 ({} compared).", check.steps.size());
  } else if (!known.empty()) {
    check.reason += fmt::format(" The engine is not at fault: every step is within rounding of float64 ({} compared).",
                                check.steps.size());
  } else if (lockstep->jump) {
    check.reason += " No step is wrong by itself, so the one named is where the error grows the most.";
    check.divergence = std::move(lockstep->jump);
  } else if (tolerance.is_given()) {
    check.reason += " Each step is within rounding of float64, so the tolerance asks for more than the type can give.";
  }
}

}  // namespace tindra
