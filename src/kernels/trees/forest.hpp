#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "kernels/simd/small_trees.hpp"

// Decision trees in a form that needs one kind of test. A feature becomes a key: an integer that orders as the feature
// does, and is highest for a NaN. A split takes its second branch if the key is above its threshold.

namespace tindra::kernels {

inline constexpr std::int32_t kKeyOfNan = std::numeric_limits<std::int32_t>::max();

// Of a float32 that is not NaN.
inline std::int32_t key_of(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  const std::int32_t sign = bits >> 31;
  return ((bits & kKeyOfNan) ^ sign) - sign;
}

// A float64 has too many bits, so its key is its rank among the feature's thresholds: odd if it is one of them.
std::int32_t key_among(std::span<const double> thresholds, double value);

// A split's two branches lie side by side, before it. A leaf leads to itself, and has column 0, whose keys are the
// lowest of all. So a row may take any number of steps.
struct TreeNode {
  std::int32_t threshold;  // Of a leaf: its first vote.
  std::uint32_t column;
  std::uint32_t next;
};

// Where keys come from.
struct KeyColumn {
  std::int32_t feature;
  std::int32_t sign;         // -1 mirrors the order of the numbers, for the splits that send a NaN with the low ones.
  std::int32_t first_bound;  // For float64: the range of the feature's thresholds.
  std::int32_t end_bound;
};

struct PackedTrees {
  std::vector<TreeNode> nodes;
  std::vector<std::uint32_t> roots;
  std::vector<KeyColumn> columns;
  std::vector<double> bounds;
  std::vector<double> weights;        // By vote.
  std::vector<std::int32_t> targets;  // By vote. That of a leaf's last vote is complemented (~).
};

// Packed trees that have been checked, with what is derived from them.
class Forest {
 public:
  static constexpr std::int32_t kMixedTargets = -1;

  struct Tree {
    std::int32_t target = kMixedTargets;  // If each leaf has one vote, for this target.

    // Only a small tree has words of leaves.
    std::int32_t first_word = 0;
    std::int32_t words = 0;
    std::int32_t first_leaf = 0;
  };

  Forest(PackedTrees trees, Index target_count);

  PackedTrees packed;
  std::vector<Tree> trees;
  Index features = 0;  // The fewest that a row must have.
  double steps = 0;    // About how many a row takes through all the trees,
  double steps_in_large_trees = 0;

  // Of the small trees.
  std::vector<LeafTest> tests;
  std::vector<std::int32_t> word_starts = {0};
  std::vector<std::int32_t> leaf_votes;
  std::vector<double> leaf_weights;

 private:
  void require_well_formed(Index target_count);
  void add_small_tree(Tree& tree, std::uint32_t root);
};

}  // namespace tindra::kernels
