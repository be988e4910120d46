#pragma once

#include <span>
#include <vector>

#include "ops/ml/decision.hpp"

namespace tindra {

// The trees of a TreeEnsemble, TreeEnsembleClassifier or TreeEnsembleRegressor, in one form and checked.
struct TreeEnsemble {
  static const TreeEnsemble& of(const Node& node);

  // Both are numbered as in TreeEnsemble's attributes.
  enum class Test : std::uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  enum class Aggregate : std::uint8_t { kAverage, kSum, kMin, kMax };

  using Branch = std::int32_t;  // The number of a split, or the complement (~) of a leaf's.

  struct Split {
    double threshold;
    std::int32_t feature;
    Branch if_true;
    Branch if_false;
    std::int32_t set;  // Of kMember.
    Test test;
    bool is_true_of_nan;
  };

  struct Vote {
    double weight;
    std::int32_t target;
  };

  std::vector<Split> splits;  // Each comes after those that it leads to. Several may lead to the same one.
  std::vector<Doubles> sets;  // Each in rising order.
  std::vector<Branch> roots;
  std::vector<Vote> votes;
  std::vector<std::int32_t> leaf_starts;  // Among the votes, and then their end.

  std::int64_t features = 1;  // The fewest that a row must have.
  Aggregate aggregate = Aggregate::kSum;
  Doubles base;  // What is added to the first targets. A target that gets no vote has 0 besides.
  Prediction prediction;
  bool keeps_type = false;  // The scores have the input's type, and not float32.

  bool adds_up() const { return aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage; }

  std::span<const Vote> votes_of(Branch leaf) const {
    return {votes.data() + leaf_starts[~leaf], votes.data() + leaf_starts[~leaf + 1]};
  }
};

}  // namespace tindra
