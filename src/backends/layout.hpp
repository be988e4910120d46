#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/work.hpp"
#include "tensor/shape.hpp"

namespace tindra {

using kernels::Index;
using kernels::Range;
using kernels::Run;
using Walk = std::vector<Run>;

// A tensor's axes as they nest in memory, outermost first.
using AxisOrder = std::vector<int>;
AxisOrder row_major_order(int rank);
AxisOrder with_innermost(AxisOrder order, int axis);
inline AxisOrder channels_last_order(int rank) { return with_innermost(row_major_order(rank), 1); }

// Where the elements of a tensor lie: the nested loops that visit them in row-major order. The loops need not match the
// axes, so any layout can be reshaped, and most chains of reshapes, transposes and slices remain one layout.
// Channels-last is no more than an NCHW shape with such loops. What would need a copy returns nothing.
class Layout {
 public:
  Layout() = default;
  Layout(Shape shape, const Walk& walk, Index offset);
  static Layout dense(const Shape& shape, const AxisOrder& order);
  static Layout row_major(const Shape& shape) { return {shape, {{element_count(shape), 1}}, 0}; }

  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Index size() const { return size_; }
  Index offset() const { return offset_; }
  const Walk& walk() const { return walk_; }  // With the fewest loops possible.
  bool is_row_major() const { return walk_.empty() || (walk_.size() == 1 && walk_[0].stride == 1); }

  // The loops of axes `first` to `end` - 1.
  std::optional<Walk> walk(int first, int end) const;

  // The distance between rows, if the axes from `first_inner` on are consecutive and the rest are one loop.
  std::optional<Index> row_pitch(int first_inner) const;

  // The order that is closest to how it lies, for a result that is free to take any.
  AxisOrder memory_order() const;

  Layout reshaped(Shape shape) const { return {std::move(shape), walk_, offset_}; }
  std::optional<Layout> transposed(std::span<const int> permutation) const;
  std::optional<Layout> sliced(int axis, Index start, Index length, Index step = 1) const;
  std::optional<Layout> broadcast_to(const Shape& shape) const;

 private:
  std::optional<std::vector<Walk>> walks_by_axis() const;

  Shape shape_;
  Walk walk_;
  Index size_ = 1;
  Index offset_ = 0;
};

}  // namespace tindra
