#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/reach.hpp"

namespace tindra::kernels {

// Loops that step through several operands together.
struct LoopNest {
  std::vector<Index> sizes;                 // Outermost first, and never fewer than two.
  std::vector<std::vector<Index>> strides;  // For each operand, one for each loop.

  // From walks that visit corresponding elements in the same order. The loops are reordered so that operand 0 is
  // visited in memory order, and merged where all operands allow. Absent if the walks' loops do not nest in one
  // another, as 4 x 6 and 6 x 4 do not.
  static std::optional<LoopNest> join(std::span<const std::vector<Run>> walks);

  std::size_t depth() const { return sizes.size(); }
  Index elements() const;
  void move_loop(std::size_t from, std::size_t to);

  // The operand's walk through all but the two innermost loops.
  std::vector<Run> outer_walk(std::size_t operand) const;
};

// Cuts a nest into rectangles of its two innermost loops, and deals those out to tasks.
//
// Its lines are the turns of the longest loop that is some large operand's outermost, such as that over the pixels. If
// all agree on an outermost loop, such as that over the batch, the lines count through that one and the next such.
class BlockSchedule {
 public:
  struct Block {
    Index outer;  // The step of the outer loops.
    Index row;
    Index column;
    Index rows;
    Index columns;
  };

  BlockSchedule() = default;
  BlockSchedule(const LoopNest& nest, Index most_rows, Index most_columns, double cycles);

  Index tasks() const { return tasks_.count(); }
  Index lines() const { return slabs_ * turns_; }
  WalkReach reach(const LoopNest& nest, std::size_t operand) const;

  using Visit = FunctionRef<void(const Block&)>;
  void for_each_block(Index task, Visit visit) const { visit_blocks(tasks_[task], visit); }
  void for_each_block(Range lines, Visit visit) const;

  // Shares out all blocks, or those of the workspace's tile. A task is given the function that visits its own.
  void run(const Workspace& workspace, FunctionRef<void(FunctionRef<void(Visit)>, int thread)> task) const;

 private:
  void choose_lines(const LoopNest& nest);
  void visit_blocks(Range blocks, Visit visit) const;

  Index rows_ = 1;
  Index columns_ = 1;
  Index most_rows_ = 1;
  Index most_columns_ = 1;
  Pieces tasks_;

  Index slabs_ = 1;  // The turns of the loop that all operands agree on.
  std::size_t line_loop_ = 0;
  Index turns_ = 1;
  enum class Along : std::uint8_t { kOuter, kRows, kColumns } along_ = Along::kOuter;  // Where that loop is.
  Index outer_ = 1;        // The steps of the outer loops in one slab.
  Index inside_turn_ = 1;  // Those of them that lie inside the lines' loop.
};

// How one operand moves through a nest's blocks.
struct BlockWalk {
  BlockWalk() = default;
  BlockWalk(const LoopNest& nest, std::size_t operand)
      : outer(nest.outer_walk(operand)),
        pitch(nest.strides[operand][nest.depth() - 2]),
        step(nest.strides[operand].back()) {}

  Index offset_of(const BlockSchedule::Block& block) const {
    return offset_at(outer, block.outer) + block.row * pitch + block.column * step;
  }

  std::vector<Run> outer;
  Index pitch = 0;
  Index step = 0;
};

}  // namespace tindra::kernels
