#include "backends/cpu/specialize/tree_packing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "base/hash.hpp"

namespace tindra::cpu {
namespace {

using kernels::TreeNode;

class TreePacker {
 public:
  TreePacker(const TreeEnsemble& trees, DType features) : trees_(trees), ranks_keys_(features == DType::kFloat64) {}

  kernels::PackedTrees pack() && {
    packed_.columns.push_back({0, 1, 0, 0});
    packed_.nodes.reserve(2 * trees_.splits.size() + trees_.roots.size());
    if (ranks_keys_) collect_bounds();
    splits_.reserve(trees_.splits.size());
    for (const Split& split : trees_.splits) splits_.push_back(pack_split(split));
    for (const TreeEnsemble::Branch root : trees_.roots) packed_.roots.push_back(place(node_for(root)));
    return std::move(packed_);
  }

 private:
  using Split = TreeEnsemble::Split;

  struct Feature {
    std::array<std::uint32_t, 2> columns{};  // As it is and mirrored, once they are needed.
    Doubles thresholds;
    std::int32_t first_bound = 0;
  };

  // The keys above `threshold`, up to the next cut's, lead to `node`.
  struct Cut {
    std::int32_t threshold;
    TreeNode node;
  };

  std::span<const double> thresholds_of(const Split& split) const {
    if (split.test == TreeEnsemble::Test::kMember) return trees_.sets[split.set];
    return {&split.threshold, std::isnan(split.threshold) ? 0U : 1U};
  }

  void collect_bounds() {
    for (const Split& split : trees_.splits) {
      for (const double threshold : thresholds_of(split)) features_[split.feature].thresholds.push_back(threshold);
    }
    for (auto& [number, feature] : features_) {
      Doubles& list = feature.thresholds;
      std::sort(list.begin(), list.end());
      list.erase(std::unique(list.begin(), list.end()), list.end());
      feature.first_bound = static_cast<std::int32_t>(packed_.bounds.size());
      packed_.bounds.insert(packed_.bounds.end(), list.begin(), list.end());
    }
  }

  std::uint32_t column_for(std::int32_t number, Feature& feature, bool is_mirrored) {
    std::uint32_t& column = feature.columns[is_mirrored ? 1 : 0];
    if (column != 0) return column;
    packed_.columns.push_back({number, is_mirrored ? -1 : 1, feature.first_bound,
                               feature.first_bound + static_cast<std::int32_t>(feature.thresholds.size())});
    return column = static_cast<std::uint32_t>(packed_.columns.size() - 1);
  }

  // The highest key of a number below the threshold, and of one that is at most the threshold.
  std::pair<std::int32_t, std::int32_t> keys_around(const Feature& feature, double threshold) const {
    if (ranks_keys_) {
      const std::int32_t key = kernels::key_among(feature.thresholds, threshold);
      return {key - 1, key};
    }
    const auto nearest = static_cast<float>(threshold);
    const std::int32_t key = kernels::key_of(nearest);
    return {key - (nearest >= threshold ? 1 : 0), key - (nearest > threshold ? 1 : 0)};
  }

  // Cuts the keys into ranges that each lead one way, and searches those.
  TreeNode pack_split(const Split& split) {
    using enum TreeEnsemble::Test;
    const std::array<TreeNode, 2> branches = {node_for(split.if_false), node_for(split.if_true)};
    Feature& feature = features_[split.feature];
    const bool has_order = split.test < kEqual && !std::isnan(split.threshold);
    const bool is_true_below = split.test == kUnequal || (has_order && split.test <= kBelow);
    bool is_true = is_true_below;
    cuts_.clear();
    const auto flip_above = [&](std::int32_t key) {
      is_true = !is_true;
      cuts_.push_back({key, branches[is_true ? 1 : 0]});
    };
    for (const double threshold : thresholds_of(split)) {
      const auto [below, at_most] = keys_around(feature, threshold);
      if (has_order) {
        flip_above(split.test == kAtMost || split.test == kAbove ? at_most : below);
      } else if (cuts_.empty() || below >= cuts_.back().threshold) {  // Otherwise it repeats the last member.
        flip_above(below);
        flip_above(at_most);
      }
    }
    const TreeNode& lowest = branches[is_true_below ? 1 : 0];
    if (is_true != split.is_true_of_nan) {
      if (has_order) return fork(column_for(split.feature, feature, true), ~cuts_[0].threshold, cuts_[0].node, lowest);
      flip_above(kernels::kKeyOfNan - 1);
    }
    return search(column_for(split.feature, feature, false), lowest, cuts_);
  }

  // NOLINTNEXTLINE(misc-no-recursion): each call has half of the cuts.
  TreeNode search(std::uint32_t column, const TreeNode& lowest, std::span<const Cut> cuts) {
    if (cuts.empty()) return lowest;
    const std::size_t middle = cuts.size() / 2;
    const TreeNode low = search(column, lowest, cuts.first(middle));
    return fork(column, cuts[middle].threshold, low, search(column, cuts[middle].node, cuts.subspan(middle + 1)));
  }

  TreeNode fork(std::uint32_t column, std::int32_t threshold, const TreeNode& first, const TreeNode& second) {
    const TreeNode node{threshold, column, place(first)};
    place(second);
    return node;
  }

  std::uint32_t place(TreeNode node) {
    const auto at = static_cast<std::uint32_t>(packed_.nodes.size());
    TINDRA_REQUIRE(at < kernels::kKeyOfNan, kLimitExceeded, "it has too many nodes");
    if (node.column == 0) node.next = at;
    packed_.nodes.push_back(node);
    return at;
  }

  TreeNode node_for(TreeEnsemble::Branch branch) {
    if (branch >= 0) return splits_[branch];
    const std::span<const TreeEnsemble::Vote> votes = trees_.votes_of(branch);
    // A sum may as well get 0, and an extreme passes over a NaN.
    const TreeEnsemble::Vote nothing{trees_.adds_up() ? 0 : std::nan(""), last_target_};
    return {add_votes(votes.empty() ? std::span(&nothing, 1) : votes), 0, 0};
  }

  // The leaves of a classifying forest mostly have the same few votes. Sharing those keeps them in the cache.
  std::int32_t add_votes(std::span<const TreeEnsemble::Vote> votes) {
    last_target_ = votes.back().target;
    std::int32_t& known = recent_votes_[hash_combine(std::bit_cast<std::uint64_t>(votes.back().weight), last_target_) %
                                        recent_votes_.size()];
    if (votes.size() == 1 && known < std::ssize(packed_.weights) && packed_.weights[known] == votes[0].weight &&
        packed_.targets[known] == ~last_target_)
      return known;
    const auto first = static_cast<std::int32_t>(packed_.weights.size());
    for (const auto [weight, target] : votes) {
      packed_.weights.push_back(weight);
      packed_.targets.push_back(target);
    }
    packed_.targets.back() = ~last_target_;
    known = static_cast<std::int32_t>(packed_.weights.size() - 1);
    return first;
  }

  const TreeEnsemble& trees_;
  bool ranks_keys_;
  kernels::PackedTrees packed_;
  std::vector<TreeNode> splits_;  // What each of the original's has become.
  std::unordered_map<std::int32_t, Feature> features_;
  std::vector<Cut> cuts_;
  std::array<std::int32_t, 1021> recent_votes_{};
  std::int32_t last_target_ = 0;
};

}  // namespace

kernels::PackedTrees pack_trees(const TreeEnsemble& trees, DType features) {
  return TreePacker(trees, features).pack();
}

}  // namespace tindra::cpu
