#include "kernels/trees/forest_scores.hpp"

#include <array>
#include <cmath>

#include "kernels/simd/targets.hpp"

namespace tindra::kernels {
namespace {

constexpr std::int32_t kLowestKey = std::numeric_limits<std::int32_t>::min();
constexpr Index kFewTreeRows = 16;
constexpr Index kMostRowsOfTreeBlock = 1024;
constexpr Index kLeastWalkers = 256;
constexpr int kWalkersAtOnce = 8;
constexpr double kCyclesPerStep = 3;

std::int32_t key_in(const PackedTrees& /*packed*/, const KeyColumn& column, float value) {
  return std::isnan(value) ? kKeyOfNan : key_of(value) * column.sign;
}

std::int32_t key_in(const PackedTrees& packed, const KeyColumn& column, double value) {
  const std::span bounds(packed.bounds.data() + column.first_bound, packed.bounds.data() + column.end_bound);
  return std::isnan(value) ? kKeyOfNan : key_among(bounds, value) * column.sign;
}

// A few rows at a time, which stay in the cache for all columns.
template <class Real>
void fill_keys(const PackedTrees& packed, const Real* input, Index features, Index rows, std::int32_t* keys,
               Index pitch) {
  std::fill_n(keys, rows, kLowestKey);
  for (Index first = 0; first < rows; first += kFewTreeRows) {
    const Index end = std::min(first + kFewTreeRows, rows);
    for (Index i = 1; i < std::ssize(packed.columns); ++i) {
      const KeyColumn column = packed.columns[i];
      for (Index row = first; row < end; ++row)
        keys[i * pitch + row] = key_in(packed, column, input[row * features + column.feature]);
    }
  }
}

// No branch depends on the data. Each round takes every walker a few steps on, several side by side since each step
// waits for the last, and keeps those that have not reached a leaf.
template <class Walker, class KeyAt>
void walk_to_leaves(const TreeNode* nodes, Walker* walkers, Index count, std::int32_t* leaves, KeyAt key_at) {
  constexpr int kStepsPerRound = 3;
  std::fill_n(walkers + count, kWalkersAtOnce, walkers[0]);
  while (count > 0) {
    Walker* kept = walkers;
    for (Index first = 0; first < count; first += kWalkersAtOnce) {
      const Walker* const group = walkers + first;
      std::array<std::uint32_t, kWalkersAtOnce> at{};
      TINDRA_UNROLL
      for (int i = 0; i < kWalkersAtOnce; ++i) at[i] = group[i].node;
      for (int step = 0; step < kStepsPerRound; ++step) {
        TINDRA_UNROLL
        for (int i = 0; i < kWalkersAtOnce; ++i) {
          const TreeNode& node = nodes[at[i]];
          at[i] = node.next + static_cast<std::uint32_t>(key_at(node.column, group[i].row) > node.threshold);
        }
      }
      TINDRA_UNROLL
      for (int i = 0; i < kWalkersAtOnce; ++i) {
        if (first + i == count) break;
        Walker walker = group[i];
        walker.node = at[i];
        leaves[walker.slot] = nodes[at[i]].threshold;
        *kept = walker;
        kept += static_cast<int>(nodes[at[i]].column != 0);
      }
    }
    count = kept - walkers;
  }
}

void add_weights(const double* weights, const std::int32_t* leaves, Index rows, double* sums) {
#pragma GCC unroll 4
  for (Index row = 0; row < rows; ++row) sums[row] += weights[leaves[row]];
}

}  // namespace

// One row on its way through one tree.
struct ForestScores::Walker {
  std::uint32_t node;
  std::uint16_t row;
  std::uint16_t slot;  // Where its leaf goes.
};

// Some rows, and the memory in which they are worked on.
struct ForestScores::Block {
  const void* input;  // All of it.
  Index first_row;
  Index rows;
  double* sums;
  std::int32_t* keys;
  std::int32_t* leaves;
};

ForestScores::ForestScores(const Forest& forest, ForestProblem problem)
    : forest_(forest), problem_(std::move(problem)), has_few_rows_(problem_.rows < kFewTreeRows) {
  TINDRA_REQUIRE(problem_.features >= forest.features, kRunFailed,
                 "the trees read {} features, but the input has only {}", forest.features, problem_.features);
  const Index columns = std::ssize(forest.packed.columns);
  keeps_keys_ = problem_.has_float64_input || static_cast<double>(columns) < 2 * forest.steps;
  const Index tasks =
      worthwhile_tasks(kCyclesPerStep * forest.steps * static_cast<double>(problem_.rows), problem_.threads);
  if (has_few_rows_) {
    blocks_ = Pieces(problem_.rows, 1);
    tree_shares_ = Pieces(std::ssize(forest.trees), tasks);
    pitch_ = problem_.rows;
  } else {
    // Small trees read every key, which should then lie in the first-level cache. Large ones are fetched once for each
    // block, which should then have many rows.
    constexpr Index kFirstLevelBytes = 24 << 10;
    const bool are_small = forest.steps_in_large_trees < forest.steps / 4;
    const Index row_bytes = (keeps_keys_ ? columns : problem_.features) * 4 + problem_.targets * 8;
    const Index most_rows =
        std::clamp((are_small ? kFirstLevelBytes : cache_bytes() / 4) / row_bytes,
                   row_bytes * kRowsPerBundle < cache_bytes() ? kRowsPerBundle : kFewTreeRows, kMostRowsOfTreeBlock);
    const Index unit =
        most_rows >= kRowsPerBundle && problem_.rows >= 4 * kRowsPerBundle ? kRowsPerBundle : kFewTreeRows;
    blocks_ = Pieces(problem_.rows,
                     std::max(ceil_div(problem_.rows, most_rows / unit * unit),
                              std::min(tasks, Index{2} * problem_.threads.count())),
                     unit);
    pitch_ = round_up(blocks_.largest(), kRowsPerBundle) + kMaxLanes;  // No power of two, for the cache's sake.
  }
  trees_at_once_ = ceil_div(kLeastWalkers, blocks_.largest());
}

Index ForestScores::block_floats() const {
  const Index keys = keeps_keys_ ? std::ssize(forest_.packed.columns) : 0;
  const Index leaves = has_few_rows_ ? std::ssize(forest_.trees) : trees_at_once_;
  return round_up(checked_mul(pitch_, 2 * problem_.targets + keys + leaves), kMaxLanes);
}

Index ForestScores::walker_floats() const {
  return (trees_at_once_ * blocks_.largest() + kWalkersAtOnce) * Index{sizeof(Walker) / sizeof(float)};
}

Demand ForestScores::demand() const {
  return {.tasks = tasks(),
          .shared_floats = has_few_rows_ ? block_floats() : 0,
          .thread_floats = (has_few_rows_ ? 0 : block_floats()) + walker_floats()};
}

ForestScores::Block ForestScores::start_block(float* memory, const void* input, Index first_row, Index rows) const {
  Block block{input, first_row, rows, reinterpret_cast<double*>(memory)};
  block.keys = reinterpret_cast<std::int32_t*>(block.sums + problem_.targets * pitch_);
  block.leaves = block.keys + (keeps_keys_ ? std::ssize(forest_.packed.columns) * pitch_ : 0);
  // An extreme is NaN until the first vote.
  const double start = problem_.combine == ForestProblem::Combine::kSum ? 0 : std::numeric_limits<double>::quiet_NaN();
  for (Index target = 0; target < problem_.targets; ++target) std::fill_n(block.sums + target * pitch_, rows, start);
  const Index offset = first_row * problem_.features;
  if (problem_.has_float64_input) {
    fill_keys(forest_.packed, static_cast<const double*>(input) + offset, problem_.features, rows, block.keys, pitch_);
  } else if (keeps_keys_) {
    fill_keys(forest_.packed, static_cast<const float*>(input) + offset, problem_.features, rows, block.keys, pitch_);
  } else if (static_cast<double>(problem_.features) < 2 * kMaxLanes * forest_.steps) {
    // The walk will want much of each row, and memory gives it faster in order.
    for (Index i = 0; i < rows * problem_.features; i += kMaxLanes)
      __builtin_prefetch(static_cast<const float*>(input) + offset + i);
  }
  return block;
}

// Gives each tree's leaves for all rows, and then the next tree's.
void ForestScores::walk(const Block& block, Index first_tree, Index trees, Walker* walkers,
                        std::int32_t* leaves) const {
  const PackedTrees& packed = forest_.packed;
  std::uint16_t count = 0;
  for (const std::uint32_t root : std::span(packed.roots.data() + first_tree, trees)) {
    for (Index row = 0; row < block.rows; ++row, ++count)
      walkers[count] = {root, static_cast<std::uint16_t>(row), count};
  }
  if (keeps_keys_) {
    return walk_to_leaves(
        packed.nodes.data(), walkers, count, leaves,
        [keys = block.keys, pitch = pitch_](Index column, Index row) { return keys[column * pitch + row]; });
  }
  const float* input = static_cast<const float*>(block.input) + block.first_row * problem_.features;
  walk_to_leaves(packed.nodes.data(), walkers, count, leaves, [&, features = problem_.features](Index i, Index row) {
    const KeyColumn& column = packed.columns[i];
    const std::int32_t key = key_in(packed, column, input[row * features + column.feature]);
    return std::min(key, i == 0 ? kLowestKey : kKeyOfNan);
  });
}

void ForestScores::add_votes(const Block& block, const Forest::Tree& tree, const std::int32_t* leaves) const {
  using enum ForestProblem::Combine;
  const double* weights = forest_.packed.weights.data();
  const std::int32_t* targets = forest_.packed.targets.data();
  const ForestProblem::Combine combine = problem_.combine;
  if (combine == kSum && tree.target != Forest::kMixedTargets)
    return add_weights(weights, leaves, block.rows, block.sums + tree.target * pitch_);
  for (Index row = 0; row < block.rows; ++row) {
    for (Index vote = leaves[row];; ++vote) {
      const std::int32_t target = targets[vote];
      double& sum = block.sums[std::max(target, ~target) * pitch_ + row];
      if (combine == kSum) {
        sum += weights[vote];
      } else {
        sum = combine == kMin ? std::fmin(sum, weights[vote]) : std::fmax(sum, weights[vote]);
      }
      if (target < 0) break;
    }
  }
}

void ForestScores::add_small_tree(const Block& block, const Forest::Tree& tree) const {
  find_leaves_by_bits(forest_.tests.data(), std::span(forest_.word_starts).subspan(tree.first_word, tree.words + 1),
                      block.keys, pitch_, block.rows, block.leaves);
  if (problem_.combine == ForestProblem::Combine::kSum && tree.target != Forest::kMixedTargets)
    return add_weights(&forest_.leaf_weights[tree.first_leaf], block.leaves, block.rows,
                       block.sums + tree.target * pitch_);
  for (std::int32_t& leaf : std::span(block.leaves, block.rows)) leaf = forest_.leaf_votes[tree.first_leaf + leaf];
  add_votes(block, tree, block.leaves);
}

void ForestScores::finish_block(const Block& block, void* output) const {
  const bool may_lack_votes = problem_.combine != ForestProblem::Combine::kSum;
  for (Index target = 0; target < problem_.targets; ++target) {
    const double base = target < std::ssize(problem_.base) ? problem_.base[target] : 0;
    for (Index row = 0; row < block.rows; ++row) {
      const double sum = block.sums[target * pitch_ + row];
      const double score = (may_lack_votes && std::isnan(sum) ? 0 : sum / problem_.divisor) + base;
      const Index at = (block.first_row + row) * problem_.targets + target;
      if (problem_.has_float64_output) {
        static_cast<double*>(output)[at] = score;
      } else {
        static_cast<float*>(output)[at] = static_cast<float>(score);
      }
    }
  }
}

void ForestScores::run_block(const Block& block, Walker* walkers) const {
  const std::vector<Forest::Tree>& trees = forest_.trees;
  const auto is_small = [&](Index tree) { return keeps_keys_ && trees[tree].words != 0; };
  for (Index next = 0; next < std::ssize(trees);) {
    if (is_small(next)) {
      add_small_tree(block, trees[next++]);
      continue;
    }
    Index count = 1;
    while (count < trees_at_once_ && next + count < std::ssize(trees) && !is_small(next + count)) ++count;
    walk(block, next, count, walkers, block.leaves);
    for (Index i = 0; i < count; ++i) add_votes(block, trees[next++], block.leaves + i * block.rows);
  }
}

void ForestScores::run_few_rows(const Workspace& workspace, const void* input, void* output) const {
  const Block block = start_block(workspace.shared, input, 0, problem_.rows);
  workspace.threads.run(tree_shares_.count(), [&](Index share, int thread) {
    const Index end = tree_shares_.start(share + 1);
    for (Index first = tree_shares_.start(share); first < end; first += trees_at_once_) {
      walk(block, first, std::min(trees_at_once_, end - first), reinterpret_cast<Walker*>(workspace.scratch(thread)),
           block.leaves + first * block.rows);
    }
  });
  for (Index i = 0; i < std::ssize(forest_.trees); ++i)
    add_votes(block, forest_.trees[i], block.leaves + i * block.rows);
  finish_block(block, output);
}

void ForestScores::run(const Workspace& workspace, const void* input, void* output) const {
  if (has_few_rows_) return run_few_rows(workspace, input, output);
  workspace.threads.run(blocks_.count(), [&](Index i, int thread) {
    const Block block = start_block(workspace.scratch(thread), input, blocks_.start(i), blocks_.size(i));
    run_block(block, reinterpret_cast<Walker*>(workspace.scratch(thread) + block_floats()));
    finish_block(block, output);
  });
}

}  // namespace tindra::kernels
