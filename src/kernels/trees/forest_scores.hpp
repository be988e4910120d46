#pragma once

#include "kernels/trees/forest.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

struct ForestProblem {
  enum class Combine : std::uint8_t { kSum, kMin, kMax };

  Index rows = 0;
  Index features = 0;
  Index targets = 0;
  Threads threads;                 // That should all have work.
  bool has_float64_input = false;  // Otherwise float32.
  bool has_float64_output = false;
  Combine combine = Combine::kSum;
  double divisor = 1;
  std::vector<double> base;  // Added to the first targets.
};

// A row's votes are combined in float64, tree by tree. So its scores depend on neither the threads nor the other rows.
class ForestScores {
 public:
  // The forest must outlive it.
  ForestScores(const Forest& forest, ForestProblem problem);

  Demand demand() const;
  void run(const Workspace& workspace, const void* input, void* output) const;

 private:
  struct Walker;
  struct Block;

  Index tasks() const { return std::max(blocks_.count(), tree_shares_.count()); }
  Index block_floats() const;
  Index walker_floats() const;
  Block start_block(float* memory, const void* input, Index first_row, Index rows) const;
  void walk(const Block& block, Index first_tree, Index trees, Walker* walkers, std::int32_t* leaves) const;
  void add_votes(const Block& block, const Forest::Tree& tree, const std::int32_t* leaves) const;
  void add_small_tree(const Block& block, const Forest::Tree& tree) const;
  void finish_block(const Block& block, void* output) const;
  void run_block(const Block& block, Walker* walkers) const;
  void run_few_rows(const Workspace& workspace, const void* input, void* output) const;

  const Forest& forest_;
  ForestProblem problem_;
  bool has_few_rows_;  // Threads then share out the trees, and not the rows.
  bool keeps_keys_;    // Otherwise each is worked out where it is tested.
  Pieces blocks_;
  Pieces tree_shares_;
  Index pitch_;          // Of the keys by column, and of the sums by target.
  Index trees_at_once_;  // That the rows of a block walk.
};

}  // namespace tindra::kernels
