#include "ops/tensor/walk.hpp"

#include "base/error.hpp"
#include "kernels/work.hpp"

namespace tindra {

RowWalk::RowWalk(const Shape& shape, std::initializer_list<const Strides*> operands)
    : done_(element_count(shape) == 0) {
  TINDRA_ASSERT(operands.size() <= kMaxOperands);
  if (done_) return;
  for (std::size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    Axis& inner = outer_.empty() ? row_ : outer_.back();
    Axis axis{.size = shape[i]};
    bool continues_inner = true;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      axis.strides[k] = (*operands.begin()[k])[i];
      continues_inner = continues_inner && axis.strides[k] == inner.strides[k] * inner.size;
    }
    if (inner.size == 1) {
      inner = axis;
    } else if (continues_inner) {
      inner.size *= axis.size;
    } else {
      outer_.push_back(axis);
    }
  }
}

void RowWalk::skip_to(std::int64_t row) {
  for (Axis& axis : outer_) {
    axis.index = row % axis.size;
    row /= axis.size;
    for (std::size_t k = 0; k < kMaxOperands; ++k) offsets_[k] += axis.index * axis.strides[k];
  }
}

AroundAxis::AroundAxis(const Shape& shape, int axis)
    : outer(element_count(std::span(shape).first(axis))),
      length(shape[axis]),
      inner(element_count(std::span(shape).subspan(axis + 1))) {}

void for_each_range(const Threads& threads, std::int64_t count, std::int64_t cycles,
                    FunctionRef<void(std::int64_t first, std::int64_t end)> visit) {
  if (count == 0) return;
  // A range allocates its own working memory, so it must be larger than a kernel's task.
  const kernels::Pieces ranges(
      count, kernels::worthwhile_tasks(static_cast<double>(count) * static_cast<double>(cycles) / 8, threads));
  threads.run(ranges.count(), [&](std::int64_t range, int) { visit(ranges.start(range), ranges.start(range + 1)); });
}

}  // namespace tindra
