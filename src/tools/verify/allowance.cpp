#include "tools/verify/allowance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/difference.hpp"
#include "tools/verify/quantization.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// Where an error is this many times what one draw did, no other will reach it.
constexpr double kBeyondAnyDraw = 30;

// Where rounding alone can explain an error this large, it could hide any fault.
constexpr double kLargestTellingError = 0.1;

// A step that is measured on two engines' floats differs in its last bits.
constexpr double kSlackOfAStep = 1.01;

// Rounding is not quite without bias, as where small values all become 0.
constexpr double kGainOfRounding = 0.005;

Tensor as_amounts(const Tensor& tensor) {
  return is_integer(tensor.type()) && has_coarse_steps(tensor.type()) ? convert(tensor, DType::kFloat32) : tensor;
}

double slope(const std::vector<double>& actual, const std::vector<double>& expected) {
  const double mean = std::reduce(expected.begin(), expected.end()) / static_cast<double>(expected.size());
  double products = 0;
  double squares = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    products += (actual[i] - expected[i]) * (expected[i] - mean);
    squares += (expected[i] - mean) * (expected[i] - mean);
  }
  return std::isnormal(squares) ? 1 + products / squares : 1;
}

}  // namespace

double output_distance(const Tensor& actual, const Tensor& expected, const Coarseness& coarseness) {
  return coarseness.is_quantized ? distance(as_amounts(actual), as_amounts(expected)) : distance(actual, expected);
}

Allowance::Allowance(std::vector<NoisyModel> models, const Noise& noise, int threads)
    : models_(std::move(models)),
      noise_(noise),
      threads_(threads),
      moved_(models_.front().outputs.size()),
      reshaped_(moved_.size()) {}

Allowance::Deviation Allowance::deviation(const Tensor& actual, const Tensor& expected) {
  Deviation found{.distance = distance(actual, expected)};
  if (!std::isfinite(found.distance) || !is_float(actual.type()) || !is_float(expected.type())) return found;
  found.largest = measure_difference(actual, expected).absolute.error;
  found.gain = std::abs(slope(to_doubles(actual), to_doubles(expected)) - 1);
  return found;
}

void Allowance::include(std::size_t place, const Tensor& moved, const Tensor& exact) {
  reshaped_[place] = reshaped_[place] || moved.shape() != exact.shape();
  const Deviation found = noise_.moves_steps ? deviation(as_amounts(moved), as_amounts(exact))
                                             : Deviation{.distance = distance(moved, exact)};
  if (!std::isfinite(found.distance)) return;
  Deviation& most = moved_[place];
  most = {std::max(most.distance, found.distance), std::max(most.largest, found.largest),
          std::max(most.gain, found.gain)};
}

void Allowance::draw() {
  const Oracle noisy = Oracle(threads_).with(noise_);
  for (const NoisyModel& model : models_) {
    const std::vector<Tensor> outputs = noisy.compute(*model.flow, model.inputs, model.outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      // No node of the model reads a quantised output, so it has yet to be moved.
      const bool has_steps = noise_.moves_steps && model.flow->precision().up_to(model.outputs[i]).is_quantized;
      include(i, has_steps ? moved_by_steps(outputs[i], noise_.draw) : outputs[i], model.exact_outputs[i]);
    }
  }
  ++noise_.draw;
}

void Allowance::include_own_types() {
  const NoisyModel& model = models_.front();
  const std::vector<Tensor> outputs = Oracle(threads_).in_own_types().compute(*model.flow, model.inputs, model.outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) include(i, outputs[i], model.exact_outputs[i]);
}

Finding Allowance::weigh(std::size_t place, const Tensor& actual, const Tensor& expected,
                         const Coarseness& coarseness) {
  const Deviation error = coarseness.is_quantized ? deviation(as_amounts(actual), as_amounts(expected))
                                                  : Deviation{.distance = distance(actual, expected)};
  const double spread = coarseness.is_quantized ? kSlackOfAStep : coarseness.is_coarse() ? kSpreadOfCoarseNoise : 1;
  Deviation allowed;
  const auto is_allowed = [&] {
    const Deviation& most = moved_[place];
    allowed = {spread * most.distance, spread * most.largest, std::max(spread * most.gain, kGainOfRounding)};
    return error.distance <= allowed.distance && error.largest <= allowed.largest && error.gain <= allowed.gain;
  };
  const auto may_reach = [&] {
    if (reshaped_[place] && error.distance > kLargestTellingError) return false;  // No draw could make it a pass.
    return coarseness.is_coarse() && noise_.draw < kDrawsOfCoarseNoise &&
           (noise_.draw == 1 || allowed.distance == 0 || std::isinf(error.distance) ||
            error.distance < kBeyondAnyDraw * allowed.distance);
  };
  if (noise_.draw == 0) draw();
  while (!is_allowed() && may_reach()) draw();

  const std::string off = fmt::format("is off by {:.1e}", error.distance);
  const char* noise = coarseness.is_quantized ? "one step more or less in the quantised values and weights"
                                              : "noise of rounding's size, added at every step of the float64 run,";
  if (is_allowed()) {
    const char* cause = coarseness.is_quantized ? "quantisation's rounding" : "rounding that this model amplifies";
    return {true, fmt::format("{}, which is {}: {} can move it by {:.1e}", off, cause, noise, allowed.distance),
            error.distance <= kLargestTellingError};
  }
  if (reshaped_[place])
    return {true,
            fmt::format("{}, but {} can even change its shape", std::isinf(error.distance) ? "differs" : off, noise),
            false};
  const auto beyond = [&](const std::string& fact, const char* verb, double most) {
    return Finding{false, fmt::format("{}, which is not rounding: {} can {} by only {:.1e}", fact, noise, verb, most)};
  };
  if (error.distance > allowed.distance) return beyond(off, "move it", allowed.distance);
  if (error.gain > allowed.gain)
    return beyond(fmt::format("has a scale that is off by {:.1e}", error.gain), "change that", allowed.gain);
  return beyond(fmt::format("has an element that is off by {:.1e}", error.largest), "move one", allowed.largest);
}

}  // namespace tindra
