// TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor.

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/families.hpp"
#include "ops/ml/tree_ensemble.hpp"
#include "ops/nn/expect.hpp"

namespace tindra {
namespace {

void infer_trees(InferContext& context) {
  const TreeEnsemble& trees = TreeEnsemble::of(context.node());
  const Sym rows = expect_samples(context);
  const Sym features = context.shape(0).back();
  TINDRA_REQUIRE(features.highest() >= trees.features, kRunFailed,
                 "the trees read {} features, but the input has only {}", trees.features, to_string(features));
  trees.prediction.infer(context, rows, trees.keeps_type ? expect_same_float(context, {0}) : DType::kFloat32);
}

bool passes_test(const TreeEnsemble& trees, const TreeEnsemble::Split& split, double value) {
  using enum TreeEnsemble::Test;
  if (std::isnan(value)) return split.is_true_of_nan;
  switch (split.test) {
    case kAtMost: return value <= split.threshold;
    case kBelow: return value < split.threshold;
    case kAtLeast: return value >= split.threshold;
    case kAbove: return value > split.threshold;
    case kEqual: return value == split.threshold;
    case kUnequal: return value != split.threshold;
    case kMember: break;
  }
  return std::ranges::binary_search(trees.sets[split.set], value);
}

void add_tree_sums(const TreeEnsemble& trees, std::span<const double> row, std::span<double> sums) {
  using enum TreeEnsemble::Aggregate;
  std::vector<bool> has_vote(trees.adds_up() ? 0 : sums.size());
  for (TreeEnsemble::Branch at : trees.roots) {
    while (at >= 0) {
      const TreeEnsemble::Split& split = trees.splits[at];
      at = passes_test(trees, split, row[split.feature]) ? split.if_true : split.if_false;
    }
    for (const auto [weight, target] : trees.votes_of(at)) {
      double& sum = sums[target];
      if (trees.adds_up()) {
        sum += weight;
        continue;
      }
      if (!has_vote[target] || (trees.aggregate == kMin ? weight < sum : weight > sum)) sum = weight;
      has_vote[target] = true;
    }
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (trees.aggregate == kAverage) sums[i] /= static_cast<double>(trees.roots.size());
    if (i < trees.base.size()) sums[i] += trees.base[i];
  }
}

void compute_trees(ComputeContext& context) {
  constexpr std::int64_t kCostOfTree = 16;
  const TreeEnsemble& trees = TreeEnsemble::of(context.node());
  trees.prediction.compute(
      context, kCostOfTree * std::ssize(trees.roots),
      [&](std::span<const double> row, std::span<double> sums) { add_tree_sums(trees, row, sums); });
}

// A row's comparisons and additions, if the trees are balanced.
Sym tree_flops(const Node& node, std::span<const TensorInfo* const> /*inputs*/, std::span<const TensorInfo> outputs) {
  const TreeEnsemble& trees = TreeEnsemble::of(node);
  const auto depth = static_cast<std::int64_t>(std::bit_width(trees.splits.size() / trees.roots.size()));
  return outputs[0].shape.value_or(SymShape{0})[0] * (std::ssize(trees.roots) * (depth + 1));
}

}  // namespace

void register_trees(OpRegistry& registry) {
  const auto add = [&](std::string_view name, int since, std::string_view signature) {
    add_ml_operator(registry, {name, since, signature, infer_trees, compute_trees, 0, tree_flops});
  };
  add("TreeEnsemble", 5,
      "X -> Y | aggregate_function:int=1, leaf_targetids:ints!, leaf_weights:tensor!, membership_values:tensor, "
      "n_targets:int, nodes_falseleafs:ints!, nodes_falsenodeids:ints!, nodes_featureids:ints!, nodes_hitrates:tensor, "
      "nodes_missing_value_tracks_true:ints, nodes_modes:tensor!, nodes_splits:tensor!, nodes_trueleafs:ints!, "
      "nodes_truenodeids:ints!, post_transform:int=0, tree_roots:ints!");
#define TINDRA_NAMED_NODES                                                                                     \
  "base_values:floats, base_values_as_tensor:tensor@3-, nodes_falsenodeids:ints, nodes_featureids:ints, "      \
  "nodes_hitrates:floats, nodes_hitrates_as_tensor:tensor@3-, nodes_missing_value_tracks_true:ints, "          \
  "nodes_modes:strings, nodes_nodeids:ints, nodes_treeids:ints, nodes_truenodeids:ints, nodes_values:floats, " \
  "nodes_values_as_tensor:tensor@3-, post_transform:string=NONE"
  add("TreeEnsembleClassifier", 1,
      "X -> Y, Z | class_ids:ints, class_nodeids:ints, class_treeids:ints, class_weights:floats, "
      "class_weights_as_tensor:tensor@3-, classlabels_int64s:ints, classlabels_strings:strings, " TINDRA_NAMED_NODES);
  add("TreeEnsembleRegressor", 1,
      "X -> Y | aggregate_function:string=SUM, n_targets:int, target_ids:ints, target_nodeids:ints, "
      "target_treeids:ints, target_weights:floats, target_weights_as_tensor:tensor@3-, " TINDRA_NAMED_NODES);
#undef TINDRA_NAMED_NODES
}

}  // namespace tindra
