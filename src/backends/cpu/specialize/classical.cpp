// A tree ensemble, a linear model or a support vector machine becomes the nodes that make its sums, one that decides
// on those, and a look-up of the labels.

#include "backends/cpu/classical_operators.hpp"
#include "backends/cpu/specialize/stages.hpp"
#include "backends/cpu/specialize/tree_packing.hpp"
#include "backends/cpu/weight_packing.hpp"

namespace tindra::cpu {
namespace {

// The model's own opset may be as old as the first, since exporters name the oldest that has what they need.
ValueId add_newest(Rewrite& r, std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) {
  return r.add(onnx_operators().type("", op, kNewestOpset), std::move(inputs), std::move(attributes));
}

ValueId with_type(Rewrite& r, ValueId value, DType type) {
  if (r.graph().info(value).type == type) return value;
  return add_newest(r, "Cast", {value}, {{"to", static_cast<std::int64_t>(type)}});
}

ValueId feature_matrix(Rewrite& r, DType type) {
  const ValueId x = with_type(r, r["x"], type);
  return r.info("x").rank() == 2 ? x : add_newest(r, "Unsqueeze", {x, r.add_ints({0})});
}

ValueId add_floats(Rewrite& r, std::span<const float> values, const Shape& shape) {
  return r.add_constant(Tensor::borrow(DType::kFloat32, shape, values.data()).clone());
}

void replace_by_decision(Rewrite& r, ValueId sums, const Prediction& prediction) {
  const auto replace_scores = [&](ValueId old, ValueId scores) {
    r.replace(old, with_type(r, scores, r.graph().info(old).type));
  };
  if (prediction.decision.keeps_sums()) return replace_scores(r.result(), sums);
  const std::vector<ValueId> decided =
      fused::add_with_outputs(r, prediction.labels ? 2 : 1, Decide{sums, prediction.decision});
  replace_scores(r.root().outputs.back(), decided[0]);
  if (prediction.labels) r.replace_root(add_newest(r, "Gather", {r.add_constant(prediction.labels), decided[1]}));
}

void lower_trees(Rewrite& r) {
  const TreeEnsemble& trees = TreeEnsemble::of(r.root());
  const Decision& decision = trees.prediction.decision;
  const DType type = r.info("x").type == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const bool gives_float64 = trees.keeps_type && type == DType::kFloat64;
  if (gives_float64 && !decision.keeps_sums()) return;
  TreeSums sums{.x = feature_matrix(r, type),
                .base = Tensor::of({std::ssize(trees.base)}, trees.base),
                .targets = decision.sum_count(),
                .aggregate = trees.aggregate,
                .gives_float64 = gives_float64};
  sums.store(pack_trees(trees, type));
  replace_by_decision(r, fused::add(r, sums), trees.prediction);
}

ValueId add_packed_vectors(Rewrite& r, const VectorModel& model) {
  const WeightPacking packing = WeightPacking::of_matrices(1, model.features(), model.count, true);
  Tensor packed(DType::kFloat32, {packing.floats()});
  r.options().threads.run(packing.tasks(), [&, out = packed.mutable_raw()](Index task, int) {
    packing.pack(task, model.vectors.data(), out);
  });
  return r.add_constant(std::move(packed));
}

void lower_vector_model(Rewrite& r) {
  const VectorModel& model = VectorModel::of(r.root());
  const ValueId x = feature_matrix(r, DType::kFloat32);
  const ValueId vectors = add_packed_vectors(r, model);
  const ValueId intercepts = add_floats(r, model.intercepts, {std::ssize(model.intercepts)});
  const PackedFactors factors{x, vectors, {model.features(), model.count}};
  if (!model.kernel)
    return replace_by_decision(r, fused::add(r, PackedMatMul{factors, {intercepts}}), model.prediction);
  const ValueId likeness = model.kernel->kind == SvmKernel::Kind::kRadial
                               ? fused::add(r, VectorDistances{x, vectors, model.count})
                               : fused::add(r, PackedMatMul{factors});
  const ValueId coefficients = add_floats(r, model.coefficients, {std::ssize(model.coefficients)});
  replace_by_decision(r, fused::add(r, PairSums{likeness, coefficients, intercepts, model.class_starts, *model.kernel}),
                      model.prediction);
}

}  // namespace

std::vector<Rule> classical_rules(const Condition& is_own) {
  const auto ml = [](std::string_view name) { return pattern::op(kMlDomain, name, {pattern::any("x")}); };
  return {
      {"cpu-trees", ml("TreeEnsemble") | ml("TreeEnsembleClassifier") | ml("TreeEnsembleRegressor"), is_own,
       lower_trees},
      {"cpu-vector-models", ml("LinearClassifier") | ml("LinearRegressor") | ml("SVMClassifier") | ml("SVMRegressor"),
       is_own, lower_vector_model}};
}

}  // namespace tindra::cpu
