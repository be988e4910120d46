#pragma once

#include "backends/step.hpp"
#include "kernels/rows/strided_copy.hpp"

namespace tindra {

// Several copies into one buffer as one step, whose operands are each copy's source and then its destination.
//
// Its lines are the elements of that buffer: a tile does those lines of each copy that start within it.
class CopyStep {
 public:
  // The destination starts at element `offset` of the buffer.
  void add(kernels::StridedCopy copy, Index offset, double bytes);

  Index tasks() const { return tasks_.count(); }
  Tiles tiles() const;  // Valid while this stays where it is.

  void run(const StepCall& call) const;

 private:
  struct Copy {
    kernels::StridedCopy kernel;
    Index offset;
    Index first_piece;  // Counting the tasks of the copies before.

    Range lines_in(Range tile) const;
  };

  std::vector<Copy> copies_;
  Index lines_ = 0;
  double bytes_ = 0;
  kernels::Pieces tasks_;
};

}  // namespace tindra
