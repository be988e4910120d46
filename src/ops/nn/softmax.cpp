#include "ops/nn/softmax.hpp"

#include <algorithm>

#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

double& first_maximum(std::span<double> line) {
  double* best = line.data();
  for (double highest = *best; double& value : line) {
    if (value <= highest) continue;
    best = &value;
    highest = value;
    if (std::isnan(value)) break;
  }
  return *best;
}

// Shifts the line so that no exponential overflows, and returns the sum of them.
double shift_and_sum_exponentials(std::span<double> line) {
  if (line.empty()) return 0;
  const double highest = first_maximum(line);
  double sum = 0;
  for (double& value : line) {
    value -= highest;
    sum += std::exp(value);
  }
  return sum;
}

void hardmax_in_place(std::span<double> line) {
  double& winner = first_maximum(line);
  std::ranges::fill(line, 0);
  winner = 1;
}

void infer_softmax(InferContext& context) {
  softmax_axes(context.node(), context.rank(0));
  infer_like_float_input(context);
}

template <void (*kEdit)(std::span<double>)>
void compute_softmax(ComputeContext& context) {
  const SoftmaxAxes axes = softmax_axes(context.node(), context.input(0).rank());
  map_lines(context, axes.first, axes.last, [](std::span<double> line) { kEdit(line); });
}

// Compare, subtract, exponentiate, add and divide.
Sym softmax_flops(const Node&, std::span<const TensorInfo* const>, std::span<const TensorInfo> outputs) {
  return 5 * product(outputs[0].shape.value_or(SymShape()));
}

bool softmax_in_batch(const BatchContext& context) {
  const std::optional<int> axis = context.axis_of_data();
  if (!axis) return false;
  const SoftmaxAxes normalized = softmax_axes(context.node(), context.rank(0));
  return *axis < normalized.first || *axis >= normalized.last;
}

}  // namespace

SoftmaxAxes softmax_axes(const Node& node, int rank) {
  const int axis = normalize_axis(node.attributes.get_int("axis"), rank);
  return {axis, node.op->opset < 13 ? rank : axis + 1};
}

void softmax_in_place(std::span<double> line) {
  const double sum = shift_and_sum_exponentials(line);
  for (double& value : line) value = std::exp(value) / sum;
}

void log_softmax_in_place(std::span<double> line) {
  const double log_sum = std::log(shift_and_sum_exponentials(line));
  for (double& value : line) value -= log_sum;
}

void register_softmax(OpRegistry& registry) {
  constexpr std::string_view kSignature = "input -> output | axis:int=1@-12, axis:int=-1@13-";
  registry.add({"Softmax", 1, kSignature, infer_softmax, compute_softmax<softmax_in_place>, 0, softmax_flops},
               softmax_in_batch);
  registry.add({"LogSoftmax", 1, kSignature, infer_softmax, compute_softmax<log_softmax_in_place>, 0, softmax_flops},
               softmax_in_batch);
  registry.add({"Hardmax", 1, kSignature, infer_softmax, compute_softmax<hardmax_in_place>});
}

}  // namespace tindra
