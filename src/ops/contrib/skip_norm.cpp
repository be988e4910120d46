// A residual connection and the norm that follows it.

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

namespace skip_norm {
enum Input : std::uint8_t { kInput, kSkip, kScale };
enum Output : std::uint8_t { kNormalized, kMean, kInverseDeviation, kSum };
}  // namespace skip_norm

// An RMS norm subtracts no mean, so onnxruntime reports zeros for it.
void add_rms_statistics(Expansion& e, ValueId sum, float epsilon) {
  const ValueId real = e.as_real(sum);
  const ValueId mean_square = e.add("ReduceMean", {e.add("Mul", {real, real}), e.list({-1})});
  const ValueId inverse = e.add("Reciprocal", {e.add("Sqrt", {e.add("Add", {mean_square, e.real_number(epsilon)})})});
  e.set_output(skip_norm::kInverseDeviation, inverse);
  if (e.has_output(skip_norm::kMean)) e.set_output(skip_norm::kMean, e.add("Mul", {inverse, e.real_number(0)}));
}

ValueId add_skip_sum(Expansion& e, int bias) {
  const ValueId sum = e.plus_input(e.add("Add", {e.input(skip_norm::kInput), e.input(skip_norm::kSkip)}), bias);
  e.set_output(skip_norm::kSum, sum);
  return sum;
}

void expand_skip_layer_norm(Expansion& e) {
  constexpr int kShift = 3;
  constexpr int kBias = 4;
  const int count = e.has_output(skip_norm::kMean) || e.has_output(skip_norm::kInverseDeviation) ? 3 : 1;
  const std::vector<ValueId> results = e.add_with_outputs(
      count, "LayerNormalization", {add_skip_sum(e, kBias), e.input(skip_norm::kScale), e.input(kShift)},
      {{"epsilon", e.attributes().get_float("epsilon")}});
  for (int i = 0; i < count; ++i) e.set_output(i, results[i]);
}

void expand_skip_rms_norm(Expansion& e) {
  const float epsilon = e.attributes().get_float("epsilon");
  constexpr int kBias = 3;
  const ValueId sum = add_skip_sum(e, kBias);
  if (e.has_output(skip_norm::kMean) || e.has_output(skip_norm::kInverseDeviation)) add_rms_statistics(e, sum, epsilon);
  e.set_output(skip_norm::kNormalized,
               e.add("RMSNormalization", {sum, e.input(skip_norm::kScale)}, {{"epsilon", epsilon}}));
}

}  // namespace

void register_skip_norm(OpRegistry& registry) {
  registry.add(contrib_fusion(
      "SkipLayerNormalization",
      "input, skip, gamma, beta?, bias? -> output, mean?, inv_std_var?, input_skip_bias_sum? | epsilon:float=1e-12",
      expand_skip_layer_norm));
  registry.add(contrib_fusion(
      "SkipSimplifiedLayerNormalization",
      "input, skip, gamma, bias? -> output, mean?, inv_std_var?, input_skip_bias_sum? | epsilon:float=1e-12",
      expand_skip_rms_norm));
}

}  // namespace tindra
