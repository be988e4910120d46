#pragma once

#include "kernels/simd/typed_rows.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// What a reduction reads, as [outer, reduced, inner].
struct ReductionLoops {
  Run outer;
  Run reduced;
  Index inner;  // Consecutive. If it is 1, the reduced elements are consecutive instead.
};

// A reduction by any row function that is associative and commutative. It lays long stretches of the input on top of
// each other, and then halves what is left, so every step is a whole row's.
class Fold {
 public:
  // The elements, of type `given`, are combined as `type`, to which they must have a conversion_function().
  Fold(const ReductionLoops& loops, RowOp op, DType given, DType type);

  Demand demand() const;
  void run(const Workspace& workspace, const void* input, void* output) const;

 private:
  void fold_columns(const std::byte* in, Index columns, std::byte* out, std::byte* scratch) const;

  ReductionLoops loops_;
  RowFunction combine_;
  RowFunction convert_;  // Null if the types are the same.
  Index given_bytes_;
  Index bytes_;
  Pieces columns_;
  Index rows_at_once_;
  Pieces tasks_;
};

}  // namespace tindra::kernels
