#pragma once

#include "kernels/rows/loop_nest.hpp"

namespace tindra::kernels {

// How many elements apart a rectangle's rows lie, and how many its columns.
struct Rectangle {
  Index pitch;
  Index step;
};

// For elements of 1, 2, 4, 8 or 16 bytes.
void copy_rectangle(const std::byte* source, Rectangle from, std::byte* destination, Rectangle to, Index rows,
                    Index columns, Index element_bytes);

void copy_in_parallel(std::byte* to, std::span<const std::byte> from, const Threads& threads);

// For large new memory that is to be filled a little at a time, whose contents this may change. Threads that write next
// to each other would all wait for the same huge page, or each clear one for it.
void touch_pages(std::span<std::byte> memory, const Threads& threads);

// Copies elements of any size from one walk to another: any chain of transposes, slices and broadcasts in one pass.
class StridedCopy {
 public:
  // Operand 0 of the nest is the destination, operand 1 the source.
  StridedCopy(LoopNest nest, std::size_t element_bytes);

  Index tasks() const { return schedule_.tasks(); }
  void run_task(Index task, const void* source, void* destination) const;

  Index lines() const { return schedule_.lines(); }
  const WalkReach& source_reach() const { return source_reach_; }
  const WalkReach& destination_reach() const { return destination_reach_; }
  void run_lines(Range lines, const void* source, void* destination) const;

 private:
  void copy_block(const BlockSchedule::Block& block, const void* all_source, void* all_destination) const;

  Index element_bytes_;
  bool transposes_floats_ = false;
  BlockSchedule schedule_;
  BlockWalk to_;
  BlockWalk from_;
  WalkReach source_reach_;
  WalkReach destination_reach_;
};

}  // namespace tindra::kernels
