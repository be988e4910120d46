#include "kernels/trees/forest.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace tindra::kernels {
namespace {

struct Subtree {
  float leaves;
  float depth;  // The average of theirs.
  std::int32_t target;
};

std::vector<Subtree> survey_subtrees(const PackedTrees& packed) {
  constexpr float kMostLeaves = 1e9;  // Splits may share branches, so the count can double at each.
  std::vector<Subtree> all;
  all.reserve(packed.nodes.size());
  for (const TreeNode& node : packed.nodes) {
    if (node.column == 0) {
      all.push_back({1, 0, std::max(~packed.targets[node.threshold], Forest::kMixedTargets)});
      continue;
    }
    const Subtree first = all[node.next];
    const Subtree second = all[node.next + 1];
    const float leaves = first.leaves + second.leaves;
    all.push_back({std::min(leaves, kMostLeaves),
                   1 + (first.leaves * first.depth + second.leaves * second.depth) / leaves,
                   first.target == second.target ? first.target : Forest::kMixedTargets});
  }
  return all;
}

// A split of a small tree, and the leaves under its first branch.
struct LeafRange {
  TreeNode split;
  Index first;
  Index end;
};

// NOLINTNEXTLINE(misc-no-recursion): a small tree is at most as deep as it has leaves.
void list_leaves(std::span<const TreeNode> nodes, std::uint32_t at, std::vector<std::int32_t>& votes,
                 std::vector<LeafRange>& ranges) {
  const TreeNode& node = nodes[at];
  if (node.column == 0) return votes.push_back(node.threshold);
  const Index first = std::ssize(votes);
  list_leaves(nodes, node.next, votes, ranges);
  ranges.push_back({node, first, std::ssize(votes)});
  list_leaves(nodes, node.next + 1, votes, ranges);
}

}  // namespace

std::int32_t key_among(std::span<const double> thresholds, double value) {
  if (thresholds.empty()) return 0;
  // A binary search without branches, none of which could be foreseen.
  std::size_t at = 0;
  for (std::size_t left = thresholds.size(); left > 1; left -= left / 2)
    at += left / 2 * static_cast<std::size_t>(thresholds[at + left / 2] <= value);
  return static_cast<std::int32_t>(2 * at) + static_cast<int>(value >= thresholds[at]) +
         static_cast<int>(value > thresholds[at]);
}

Forest::Forest(PackedTrees given, Index target_count) : packed(std::move(given)) {
  require_well_formed(target_count);
  const std::vector<Subtree> subtrees = survey_subtrees(packed);
  // One step of a walk takes as long as this many tests.
  const auto tests_per_step = static_cast<float>(2 * tile_shape().lanes);
  for (const std::uint32_t root : packed.roots) {
    const Subtree& whole = subtrees[root];
    Tree& tree = trees.emplace_back(Tree{.target = whole.target});
    steps += whole.depth + 1;
    constexpr float kMostSmallLeaves = 512;
    const bool has_room = leaf_votes.size() < 4 * packed.nodes.size();  // Many trees may share the same nodes.
    if (has_room && whole.leaves <= std::min(tests_per_step * (whole.depth + 1), kMostSmallLeaves)) {
      add_small_tree(tree, root);
    } else {
      steps_in_large_trees += whole.depth + 1;
    }
  }
}

// They may come from a compiled file.
void Forest::require_well_formed(Index target_count) {
  const auto is_sound_node = [&](const TreeNode& node) {
    const Index at = &node - packed.nodes.data();
    if (node.column == 0) return node.next == at && node.threshold >= 0 && node.threshold < std::ssize(packed.weights);
    return node.column < packed.columns.size() && node.next < at - 1;
  };
  const auto is_sound_column = [&](const KeyColumn& column) {
    features = std::max(features, Index{column.feature} + 1);
    return column.feature >= 0 && (column.sign == 1 || column.sign == -1) && column.first_bound >= 0 &&
           column.first_bound <= column.end_bound && column.end_bound <= std::ssize(packed.bounds);
  };
  const auto is_sound_target = [&](std::int32_t target) { return std::max(target, ~target) < target_count; };
  TINDRA_REQUIRE(
      !packed.roots.empty() && std::ranges::max(packed.roots) < packed.nodes.size() && !packed.columns.empty() &&
          !packed.targets.empty() && packed.targets.back() < 0 && packed.targets.size() == packed.weights.size() &&
          std::ranges::all_of(packed.nodes, is_sound_node) && std::ranges::all_of(packed.columns, is_sound_column) &&
          std::ranges::all_of(packed.targets, is_sound_target),
      kInvalidModel, "its packed trees are malformed");
}

void Forest::add_small_tree(Tree& tree, std::uint32_t root) {
  std::vector<std::int32_t> votes;
  std::vector<LeafRange> ranges;
  list_leaves(packed.nodes, root, votes, ranges);
  tree.first_word = static_cast<std::int32_t>(word_starts.size() - 1);
  tree.first_leaf = static_cast<std::int32_t>(leaf_votes.size());
  for (const std::int32_t vote : votes) {
    leaf_votes.push_back(vote);
    leaf_weights.push_back(packed.weights[vote]);
  }
  for (Index start = 0; start < std::ssize(votes); start += kLeavesPerWord, ++tree.words) {
    const auto bits_below = [&](Index leaf) {
      return (std::int64_t{1} << std::clamp<Index>(leaf - start, 0, kLeavesPerWord)) - 1;
    };
    for (const auto& [split, first, end] : ranges) {
      const auto lost = static_cast<std::int32_t>(bits_below(end) - bits_below(first));
      if (lost != 0) tests.push_back({static_cast<std::int32_t>(split.column), split.threshold, lost});
    }
    word_starts.push_back(static_cast<std::int32_t>(tests.size()));
  }
}

}  // namespace tindra::kernels
