#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "base/thread_pool.hpp"
#include "tensor/shape.hpp"

namespace tindra {

// Visits an index space in row-major order, a row at a time, keeping the offsets of a few strided operands:
//   for (RowWalk rows(shape, {&from, &to}); !rows.done(); rows.next())
// Axes that every operand crosses evenly are merged, so rows are as long as they can be.
class RowWalk {
 public:
  static constexpr std::size_t kMaxOperands = 3;

  RowWalk(const Shape& shape, std::initializer_list<const Strides*> operands);

  bool done() const { return done_; }
  std::int64_t length() const { return row_.size; }
  std::int64_t step(int operand) const { return row_.strides[operand]; }  // Within a row.
  std::int64_t offset(int operand) const { return offsets_[operand]; }    // Of the row's first element.

  void next() {
    for (Axis& axis : outer_) {
      const bool wraps = ++axis.index == axis.size;
      const std::int64_t moves = wraps ? 1 - axis.size : 1;
      for (std::size_t k = 0; k < kMaxOperands; ++k) offsets_[k] += moves * axis.strides[k];
      if (!wraps) return;
      axis.index = 0;
    }
    done_ = true;
  }

  void skip_to(std::int64_t row);  // Of a walk that is at its start.

 private:
  struct Axis {
    std::int64_t size = 1;
    std::int64_t index = 0;
    std::array<std::int64_t, kMaxOperands> strides{};
  };

  Axis row_;
  std::vector<Axis> outer_;  // Innermost first.
  std::array<std::int64_t, kMaxOperands> offsets_{};
  bool done_ = false;
};

// A row-major shape seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis);

  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

// Shares out `count` items that each cost about `cycles`, in ranges that do not depend on the number of threads.
void for_each_range(const Threads& threads, std::int64_t count, std::int64_t cycles,
                    FunctionRef<void(std::int64_t first, std::int64_t end)> visit);

}  // namespace tindra
