#pragma once

#include <vector>

#include "kernels/product/byte_matrix.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// The exact product of unsigned bytes with packed 8-bit weights. As in Gemm, A is read where it lies: its rows by a
// walk, and each row in segments.
struct ByteGemmProblem {
  ByteShape weights;
  Index rows = 0;
  std::vector<Run> row_walk;

  // They may be several of the weights' segments each, if those have no padding. Otherwise the bytes that face the
  // padding are read too, whatever they hold.
  std::vector<Index> segments = {0};

  // Independent products, such as the groups of a convolution.
  struct Instance {
    Index a = 0;
    Index matrix = 0;
    Index row = 0;  // Where its results start.
    Index column = 0;
  };
  std::vector<Instance> instances = {{}};
  bool instances_share_rows = true;
};

class ByteGemm {
 public:
  ByteGemm(ByteGemmProblem problem, const Threads& threads);

  struct Operands {
    const std::uint8_t* a = nullptr;
    std::int32_t zero_point = 0;
    PackedBytes packed;
    SumsEpilogue epilogue;
  };

  Demand demand() const;

  // Its lines are the rows, if all instances share them.
  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  struct Task {
    const ByteGemmProblem::Instance* instance;
    Range rows;
    Index first_panel;  // These two count through all the matrices.
    Index end_panel;
  };

  Index tasks(const Pieces& blocks) const {
    return std::ssize(problem_.instances) * blocks.count() * panel_groups_.count();
  }
  void split_into_tasks(const Threads& threads);
  Task task_at(const Pieces& row_blocks, Index index) const;
  void locate_extra_steps(const std::int32_t* index, Index first_vector, Index vectors, Index* offsets) const;
  float bytes_to_fetch(Index padded_column, Index width, Index rows) const;
  void run_task(const Task& task, const Operands& operands, float* scratch) const;

  ByteGemmProblem problem_;
  Index segment_depth_;
  Index panels_at_once_;
  Pieces row_blocks_;
  Pieces panel_groups_;
  bool panels_outermost_ = false;  // Consecutive tasks share their weights rather than their rows.
};

}  // namespace tindra::kernels
