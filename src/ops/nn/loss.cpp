#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

enum class LossReduction : std::uint8_t { kMean, kSum, kNone };

LossReduction loss_reduction(const Attributes& attributes) {
  return choice_of<LossReduction>(attributes, "reduction", {"mean", "sum", "none"});
}

void infer_loss(InferContext& context) {
  const DType type = expect_same_float(context, {0, 2});
  expect_rank_at_least(context, 0, 2);
  expect_type(context, 1, {DType::kInt32, DType::kInt64});
  SymShape samples = context.shape(0);
  samples.erase(samples.begin() + 1);
  expect_shape(context, 1, samples);
  expect_shape(context, 2, {context.shape(0)[1]});
  context.set_output(0, type, loss_reduction(context.attributes()) == LossReduction::kNone ? samples : SymShape());
  context.set_output(1, type, context.shape(0));
}

void write_loss(ComputeContext& context, const Tensor& log_probabilities) {
  const std::int64_t classes = context.input(0).shape()[1];
  const std::int64_t inner = size_from_axis(context.input(0).shape(), 2);
  const Ints targets = to_int64s(context.input(1));
  const Doubles weights = doubles_or(context, 2, 0);
  const Attributes& attributes = context.attributes();
  const std::optional<std::int64_t> ignored =
      attributes.has("ignore_index") ? std::optional(attributes.get_int("ignore_index")) : std::nullopt;
  Doubles losses(targets.size());
  double total = 0;
  double total_weight = 0;
  for (std::int64_t i = 0; i < std::ssize(targets); ++i) {
    const std::int64_t target = targets[i];
    if (target == ignored) continue;
    TINDRA_REQUIRE(target >= 0 && target < classes, kRunFailed, "the label {} is not one of the {} classes", target,
                   classes);
    const double weight = weights.empty() ? 1 : weights[target];
    load_wide(log_probabilities, (i / inner * classes + target) * inner + i % inner, 1, &losses[i]);
    losses[i] *= -weight;
    total += losses[i];
    total_weight += weight;
  }
  const LossReduction reduction = loss_reduction(attributes);
  if (reduction != LossReduction::kNone) losses = {reduction == LossReduction::kMean ? total / total_weight : total};
  assign(context.output(), losses);
}

void compute_likelihood_loss(ComputeContext& context) { write_loss(context, context.input(0)); }

void compute_cross_entropy_loss(ComputeContext& context) {
  Doubles scores = to_doubles(context.input(0));
  edit_lines(
      scores, context.input(0).shape(), 1, 2, [](std::span<double> line) { log_softmax_in_place(line); },
      context.threads());
  write_loss(context, Tensor::borrow(DType::kFloat64, context.input(0).shape(), scores.data()));
  if (context.has_output(1)) assign(context.output(1), scores);
}

}  // namespace

void register_loss(OpRegistry& registry) {
  registry.add({"NegativeLogLikelihoodLoss", 12,
                "input, target, weight? -> loss | ignore_index:int, reduction:string=mean", infer_loss,
                compute_likelihood_loss});
  registry.add({"SoftmaxCrossEntropyLoss", 12,
                "scores, labels, weights? -> output, log_prob? | ignore_index:int, reduction:string=mean", infer_loss,
                compute_cross_entropy_loss});
}

}  // namespace tindra
