#pragma once

#include <limits>
#include <vector>

#include "kernels/product/packed_matrix.hpp"
#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {

inline constexpr Index kZeroSegment = std::numeric_limits<Index>::min();  // A reversed view has negative offsets.

// C = epilogue(A B) with B packed. A is read where it lies: its rows by a walk, and each row in segments, which makes a
// convolution over a padded image the same problem as a plain product.
struct GemmProblem {
  Index rows = 0;
  Index columns = 0;
  std::vector<Run> row_walk;
  std::vector<Index> segments = {0};  // kZeroSegment stands for zeros, whose part of B is passed over.
  Index segment_depth = 0;

  // Independent products, such as the groups of a convolution: where each starts, in floats.
  struct Instance {
    Index a = 0;
    Index b = 0;
    Index c = 0;
    Index column = 0;  // Of the bias and the residual.
  };
  std::vector<Instance> instances = {{}};
  bool instances_share_rows = true;  // They are columns of the same rows, not matrices of their own.

  // Not 0 if there is a prologue, which takes one instance whose rows are single segments, evenly spaced.
  Index rows_per_scale = 0;
};

// What becomes of A on the way in: activation(a * scale + shift), with a value for each step of the depth. It is worked
// out for a block of rows at a time, which stays in the cache.
struct Prologue {
  ConstRows scale;  // A row for every `rows_per_scale` of A's.
  const float* shift = nullptr;
  Unary activation;
};

class Gemm {
 public:
  Gemm(GemmProblem problem, const Threads& threads);

  struct Operands {
    const float* a;
    const float* packed_b;
    Rows c;
    Epilogue epilogue;
    Prologue prologue;
  };

  Demand demand() const;

  // Its lines are the rows, if all instances share them.
  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  // A piece of the depth short enough that its part of a panel stays in the cache.
  struct DepthBlock {
    std::size_t first_segment;
    std::size_t segment_count;
    Index start;  // Within each segment.
    Index depth;
  };

  struct Task {
    const Pieces& blocks;  // Of the rows in hand.
    Index instance;
    Index block;
    Index first_panel;
    Index end_panel;
    bool fetches_next_block;
  };

  struct RowRange {
    Index first = 0;
    Index count = 0;
  };

  // Groups share their rows, so taking them in turn leaves each thread with the same pixels as in the steps around.
  bool interleaves_instances() const { return problem_.instances_share_rows && !panels_outermost_; }
  Index interleaved_instances() const { return interleaves_instances() ? std::ssize(problem_.instances) : 1; }
  Index tasks(const Pieces& blocks) const {
    return std::ssize(problem_.instances) * blocks.count() * panel_groups_.count();
  }
  void split_depth();
  void split_into_tasks(const Threads& threads);
  Task task_at(const Pieces& row_blocks, Index index, const Threads& threads) const;
  RowRange next_rows(const Task& task, Index panel, Index end) const;
  Upcoming next_inputs(const Task& task, const float* a, Index panel, Index end) const;
  bool queue_next_outputs(const Task& task, const Operands& operands, FetchQueue& queue) const;
  Upcoming next_weights(const Task& task, const float* weights, Index panel, const PanelProduct& product) const;
  ConstRows prepared_rows(const Operands& operands, const Task& task, float* scratch) const;
  void run_task(const Task& task, const Operands& operands, float* scratch) const;

  GemmProblem problem_;
  PackedShape packed_;
  std::vector<DepthBlock> depth_blocks_;
  Pieces row_blocks_;
  Pieces panel_groups_;
  bool weights_stay_cached_ = false;
  bool panels_outermost_ = false;  // Consecutive tasks share their weights rather than their rows.
};

}  // namespace tindra::kernels
