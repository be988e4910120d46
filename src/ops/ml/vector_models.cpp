// LinearClassifier, LinearRegressor, SVMClassifier and SVMRegressor.

#include "ops/ml/vector_models.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/checked.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"

namespace tindra {
namespace {

void take_vectors(VectorModel& model, const Attributes& attributes, std::string_view name, std::int64_t count) {
  model.vectors = floats_or_none(attributes, name);
  model.count = count;
  TINDRA_REQUIRE(count > 0 && !model.vectors.empty() && std::ssize(model.vectors) % count == 0, kInvalidModel,
                 "'{}' has {} values, which do not make {} vectors", name, model.vectors.size(), count);
}

Tensor labels_of_vector_model(const Attributes& attributes) {
  return only_list(attributes, {"classlabels_strings", "classlabels_ints"});
}

VectorModel read_linear_model(const Attributes& attributes, bool classifies) {
  VectorModel model{.intercepts = attributes.get_floats("intercepts", {})};
  const ScoreTransform transform = score_transform(attributes);
  Prediction& prediction = model.prediction;
  if (classifies) {
    prediction.labels = labels_of_vector_model(attributes);
    prediction.decision =
        model.intercepts.size() == 1 && prediction.labels.size() == 2
            ? Decision::binary(Decision::Winner::kByFirstSum, Decision::Scoring::kWithComplement, transform)
            : Decision{prediction.labels.size(), Decision::Winner::kLargest, Decision::Scoring::kSums, transform};
  } else {
    prediction.decision = Decision::regression(positive_int(attributes, "targets"), transform);
  }
  take_vectors(model, attributes, "coefficients", prediction.decision.sum_count());
  if (model.intercepts.empty()) model.intercepts.resize(model.count);
  require_list_size("intercepts", std::ssize(model.intercepts), model.count);
  return model;
}

SvmKernel read_svm_kernel(const Attributes& attributes) {
  const auto kind = choice_of<SvmKernel::Kind>(attributes, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::span<const float> settings = floats_or_none(attributes, "kernel_params");
  if (settings.empty()) return {kind};
  require_list_size("kernel_params", std::ssize(settings), 3);
  return {kind, settings[0], settings[1], settings[2]};
}

Decision svm_decision(const Attributes& attributes, const Tensor& labels, bool has_vectors) {
  using enum Decision::Scoring;
  if (!labels) return {.classes = 1, .scoring = attributes.get_flag("one_class") ? kSigns : kSums};
  const ScoreTransform transform = score_transform(attributes);
  if (!has_vectors) return {labels.size(), Decision::Winner::kLargest, kSums, transform};
  Decision decision{labels.size(), Decision::Winner::kMostVotes, kSums, transform};
  decision.slopes = attributes.get_floats("prob_a", {});
  decision.offsets = attributes.get_floats("prob_b", {});
  if (!decision.slopes.empty()) {
    decision.scoring = kCoupled;
  } else if (decision.classes == 2) {
    return Decision::binary(decision.winner, transform == ScoreTransform::kNone ? kWithOpposite : kWithComplement,
                            transform);
  }
  return decision;
}

VectorModel read_svm(const Attributes& attributes, bool classifies) {
  VectorModel model{.intercepts = attributes.get_floats("rho"), .class_starts = {0}};
  const Ints sizes =
      classifies ? attributes.get_ints("vectors_per_class", {}) : Ints{attributes.get_int("n_supports"), 0};
  for (const std::int64_t size : sizes) {
    TINDRA_REQUIRE(size >= 0, kInvalidModel, "it cannot have {} support vectors", size);
    model.class_starts.push_back(checked_add(model.class_starts.back(), size));
  }
  const std::int64_t count = model.class_starts.back();
  Prediction& prediction = model.prediction;
  if (classifies) prediction.labels = labels_of_vector_model(attributes);
  prediction.decision = svm_decision(attributes, prediction.labels, count > 0);
  if (count == 0) {
    take_vectors(model, attributes, "coefficients", prediction.decision.classes);
    TINDRA_REQUIRE(!model.intercepts.empty(), kInvalidModel, "'rho' is empty");
    model.intercepts = Floats(model.count, model.intercepts[0]);
    return model;
  }
  if (classifies) require_list_size("vectors_per_class", std::ssize(sizes), prediction.labels.size());
  take_vectors(model, attributes, "support_vectors", count);
  model.kernel = read_svm_kernel(attributes);
  model.coefficients = floats_or_none(attributes, "coefficients");
  require_list_size("coefficients", std::ssize(model.coefficients), (std::ssize(sizes) - 1) * count);
  require_list_size("rho", std::ssize(model.intercepts), prediction.decision.sum_count());
  return model;
}

void infer_vector_model(InferContext& context) {
  const VectorModel& model = VectorModel::of(context.node());
  const Sym rows = expect_samples(context);
  expect_equal(context.shape(0).back(), model.features(), "the numbers of features of the input and of the model");
  model.prediction.infer(context, rows);
}

double kernel_value(const SvmKernel& kernel, std::span<const double> row, const float* vector) {
  using enum SvmKernel::Kind;
  if (kernel.kind == kRadial) {
    double distance = 0;
    for (std::size_t i = 0; i < row.size(); ++i) distance += (row[i] - vector[i]) * (row[i] - vector[i]);
    return std::exp(-kernel.gamma * distance);
  }
  const double dot = std::inner_product(row.begin(), row.end(), vector, 0.0);
  if (kernel.kind == kLinear) return dot;
  const double shifted = kernel.gamma * dot + kernel.offset;
  return kernel.kind == kSigmoid ? std::tanh(shifted) : std::pow(shifted, kernel.degree);
}

void add_pair_sums(const VectorModel& model, const Doubles& values, std::span<double> sums) {
  const Ints& starts = model.class_starts;
  const auto weighted = [&](std::size_t own, std::size_t row) {
    return std::inner_product(values.begin() + starts[own], values.begin() + starts[own + 1],
                              model.coefficients.data() + row * model.count + starts[own], 0.0);
  };
  auto sum = sums.begin();
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    for (std::size_t j = i + 1; j + 1 < starts.size(); ++j) *sum++ += weighted(i, j - 1) + weighted(j, i);
  }
}

void compute_vector_model(ComputeContext& context) {
  const VectorModel& model = VectorModel::of(context.node());
  const auto add_sums = [&](std::span<const double> row, std::span<double> sums) {
    Doubles values(model.count);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = kernel_value(model.kernel.value_or(SvmKernel()), row, &model.vectors[i * row.size()]);
    if (model.kernel) add_pair_sums(model, values, sums);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += model.intercepts[i] + (model.kernel ? 0 : values[i]);
  };
  model.prediction.compute(context, std::ssize(model.vectors), add_sums);
}

Sym vector_model_flops(const Node& node, std::span<const TensorInfo* const> /*inputs*/,
                       std::span<const TensorInfo> outputs) {
  const VectorModel& model = VectorModel::of(node);
  return outputs[0].shape.value_or(SymShape{0})[0] * (2 * (std::ssize(model.vectors) + std::ssize(model.coefficients)));
}

}  // namespace

const VectorModel& VectorModel::of(const Node& node) {
  return node.attributes.derived([&] {
    const auto read = node.op->name.starts_with("SVM") ? read_svm : read_linear_model;
    return read(node.attributes, node.op->name.ends_with("Classifier"));
  });
}

void register_vector_models(OpRegistry& registry) {
  const auto add = [&](std::string_view name, std::string_view signature) {
    add_ml_operator(registry, {name, 1, signature, infer_vector_model, compute_vector_model, 0, vector_model_flops});
  };
  add("LinearClassifier",
      "X -> Y, Z | classlabels_ints:ints, classlabels_strings:strings, coefficients:floats!, intercepts:floats, "
      "multi_class:int=0, post_transform:string=NONE");
  add("LinearRegressor", "X -> Y | coefficients:floats, intercepts:floats, post_transform:string=NONE, targets:int=1");
  add("SVMClassifier",
      "X -> Y, Z | classlabels_ints:ints, classlabels_strings:strings, coefficients:floats, kernel_params:floats, "
      "kernel_type:string=LINEAR, post_transform:string=NONE, prob_a:floats, prob_b:floats, rho:floats, "
      "support_vectors:floats, vectors_per_class:ints");
  add("SVMRegressor",
      "X -> Y | coefficients:floats, kernel_params:floats, kernel_type:string=LINEAR, n_supports:int=0, "
      "one_class:int=0, post_transform:string=NONE, rho:floats, support_vectors:floats");
}

}  // namespace tindra
