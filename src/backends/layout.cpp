#include "backends/layout.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tindra {
namespace {

void append_run(Walk& walk, Run run) {
  if (run.size == 1) return;
  if (!walk.empty() && walk.back().stride == run.size * run.stride) {
    walk.back() = {walk.back().size * run.size, run.stride};
  } else {
    walk.push_back(run);
  }
}

// Removes the innermost loops that make `count` steps and returns them, splitting one if need be.
std::optional<Walk> take_innermost(Walk& walk, Index count) {
  Walk taken;
  while (count > 1) {
    Run& run = walk.back();
    const Index size = std::min(run.size, count);
    if (run.size % size != 0 || count % size != 0) return std::nullopt;
    taken.insert(taken.begin(), {size, run.stride});
    count /= size;
    run = {run.size / size, run.stride * size};
    if (run.size == 1) walk.pop_back();
  }
  return taken;
}

}  // namespace

AxisOrder row_major_order(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder with_innermost(AxisOrder order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

Layout::Layout(Shape shape, const Walk& walk, Index offset) : shape_(std::move(shape)), size_(element_count(shape_)) {
  if (size_ == 0) return;
  offset_ = offset;
  walk_.reserve(walk.size());
  for (const Run& run : walk) append_run(walk_, run);
}

Layout Layout::dense(const Shape& shape, const AxisOrder& order) {
  Walk walk(shape.size());
  Index stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    walk[*axis] = {shape[*axis], stride};
    stride = checked_mul(stride, shape[*axis]);
  }
  return {shape, walk, 0};
}

std::optional<Walk> Layout::walk(int first, int end) const {
  if (size_ == 0) return Walk{};
  const std::span<const Index> sizes = shape_;
  Walk rest = walk_;
  if (!take_innermost(rest, element_count(sizes.subspan(end)))) return std::nullopt;
  return take_innermost(rest, element_count(sizes.subspan(first, end - first)));
}

std::optional<std::vector<Walk>> Layout::walks_by_axis() const {
  std::vector<Walk> walks(shape_.size());
  Walk rest = walk_;
  for (int axis = rank(); size_ != 0 && axis-- > 0;) {
    std::optional<Walk> taken = take_innermost(rest, shape_[axis]);
    if (!taken) return std::nullopt;
    walks[axis] = std::move(*taken);
  }
  return walks;
}

std::optional<Index> Layout::row_pitch(int first_inner) const {
  const std::optional<Walk> outer = walk(0, first_inner);
  const std::optional<Walk> inner = walk(first_inner, rank());
  if (!outer || !inner || outer->size() > 1 || inner->size() > 1) return std::nullopt;
  if (!inner->empty() && inner->front().stride != 1) return std::nullopt;
  return outer->empty() ? element_count(std::span(shape_).subspan(first_inner)) : outer->front().stride;
}

AxisOrder Layout::memory_order() const {
  AxisOrder order = row_major_order(rank());
  const std::optional<std::vector<Walk>> walks = is_row_major() ? std::nullopt : walks_by_axis();
  if (!walks) return order;
  // An axis of size 1, or one that only repeats, stays behind the axis before it.
  std::vector<Index> finest(shape_.size(), std::numeric_limits<Index>::max());
  for (int axis = 0; axis < rank(); ++axis) {
    bool moves = false;
    for (const Run& run : (*walks)[axis]) {
      if (run.stride != 0) finest[axis] = std::min(finest[axis], std::abs(run.stride));
      moves = moves || run.stride != 0;
    }
    if (!moves && axis > 0) finest[axis] = finest[axis - 1];
  }
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return finest[axis]; });
  return order;
}

std::optional<Layout> Layout::transposed(std::span<const int> permutation) const {
  if (std::ranges::is_sorted(permutation)) return *this;
  const std::optional<std::vector<Walk>> walks = walks_by_axis();
  if (!walks) return std::nullopt;
  Shape shape;
  Walk walk;
  for (const int axis : permutation) {
    shape.push_back(shape_[axis]);
    walk.insert(walk.end(), (*walks)[axis].begin(), (*walks)[axis].end());
  }
  return Layout(std::move(shape), walk, offset_);
}

std::optional<Layout> Layout::sliced(int axis, Index start, Index length, Index step) const {
  if (length == shape_[axis] && step == 1) return *this;
  std::optional<Walk> walk = this->walk(0, axis);
  const std::optional<Walk> along = this->walk(axis, axis + 1);
  const std::optional<Walk> inner = this->walk(axis + 1, rank());
  if (!walk || !along || !inner) return std::nullopt;
  if (length > 1 && !along->empty()) {
    // Only the outermost of an axis's loops can be cut, and only between its steps.
    const Index unit = shape_[axis] / along->front().size;
    if (start % unit != 0 || length % unit != 0 || (unit != 1 && step != 1)) return std::nullopt;
    walk->push_back({length / unit, along->front().stride * step});
    walk->insert(walk->end(), along->begin() + 1, along->end());
  }
  walk->insert(walk->end(), inner->begin(), inner->end());
  Shape shape = shape_;
  shape[axis] = length;
  return Layout(std::move(shape), *walk, offset_ + (length > 0 ? kernels::offset_at(*along, start) : 0));
}

std::optional<Layout> Layout::broadcast_to(const Shape& shape) const {
  if (element_count(shape) == size_) return reshaped(shape);
  const std::optional<std::vector<Walk>> walks = walks_by_axis();
  if (!walks) return std::nullopt;
  Walk walk;
  for (int axis = 0, own = rank() - static_cast<int>(shape.size()); axis < std::ssize(shape); ++axis, ++own) {
    if (own < 0 || shape_[own] == 1) {
      walk.push_back({shape[axis], 0});
    } else {
      walk.insert(walk.end(), (*walks)[own].begin(), (*walks)[own].end());
    }
  }
  return Layout(shape, walk, offset_);
}

}  // namespace tindra
