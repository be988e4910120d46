#pragma once

#include "backends/cpu/operators.hpp"
#include "kernels/trees/forest.hpp"
#include "ops/ml/tree_ensemble.hpp"
#include "ops/ml/vector_models.hpp"

// What the CPU makes of tree ensembles, linear models and support vector machines. Each takes a matrix with a row for
// each sample, and gives one.

namespace tindra::cpu {

// The sums of packed trees, from float32 or float64 features.
struct TreeSums {
  static constexpr fused::Name kName{"TreeSums", kDomain};

  ValueId x = ValueId::kNone;

  // The lists of kernels::PackedTrees, as bytes.
  Tensor nodes;
  Tensor roots;
  Tensor columns;
  Tensor bounds;
  Tensor weights;
  Tensor vote_targets;

  Tensor base;  // float64.
  std::int64_t targets = 0;
  TreeEnsemble::Aggregate aggregate = TreeEnsemble::Aggregate::kSum;
  bool gives_float64 = false;

  void fields(auto& f) {
    f.input("x", x);
    f.setting("nodes", nodes);
    f.setting("roots", roots);
    f.setting("columns", columns);
    f.setting("bounds", bounds);
    f.setting("weights", weights);
    f.setting("vote_targets", vote_targets);
    f.setting("base", base);
    f.setting("targets", targets);
    f.choice("aggregate", aggregate, TreeEnsemble::Aggregate::kMax);
    f.setting("gives_float64", gives_float64);
  }
  Results infer(const Operands& operands) const;

  void store(const kernels::PackedTrees& trees);

  // The node's trees in memory of their own, so that no change to a compiled file can undo their check.
  static const kernels::Forest& forest_of(const Node& node);
};

// The squared distance from each row to each of some constant vectors.
struct VectorDistances {
  static constexpr fused::Name kName{"VectorDistances", kDomain};

  ValueId x = ValueId::kNone;
  ValueId vectors = ValueId::kNone;  // A flat array of panels.
  std::int64_t count = 0;

  void fields(auto& f) {
    f.input("x", x);
    f.input("vectors", vectors);
    f.setting("count", count);
  }
  Results infer(const Operands& operands) const;
};

// A support vector machine's sums, from each row's products with its vectors or its distances to them.
struct PairSums {
  static constexpr fused::Name kName{"PairSums", kDomain};

  ValueId x = ValueId::kNone;
  ValueId coefficients = ValueId::kNone;  // These three are as VectorModel has them.
  ValueId intercepts = ValueId::kNone;
  Ints class_starts;
  SvmKernel kernel;

  void fields(auto& f) {
    f.input("x", x);
    f.input("coefficients", coefficients);
    f.input("intercepts", intercepts);
    f.setting("class_starts", class_starts);
    f.choice("kernel", kernel.kind, SvmKernel::Kind::kSigmoid);
    f.setting("gamma", kernel.gamma);
    f.setting("offset", kernel.offset);
    f.setting("degree", kernel.degree);
  }
  Results infer(const Operands& operands) const;

  std::int64_t classes() const { return std::ssize(class_starts) - 1; }
};

// From sums to scores and, for a classifier, the number of the class that wins.
struct Decide {
  static constexpr fused::Name kName{"Decide", kDomain};

  ValueId sums = ValueId::kNone;
  Decision decision;

  void fields(auto& f) {
    f.input("sums", sums);
    f.setting("classes", decision.classes);
    f.choice("winner", decision.winner, Decision::Winner::kMostVotes);
    f.choice("scoring", decision.scoring, Decision::Scoring::kCoupled);
    f.choice("transform", decision.transform, ScoreTransform::kProbit);
    f.setting("threshold", decision.threshold);
    f.setting("slopes", decision.slopes);
    f.setting("offsets", decision.offsets);
  }
  Results infer(const Operands& operands) const;
};

}  // namespace tindra::cpu
