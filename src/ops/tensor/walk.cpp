#include "ops/tensor/walk.hpp"

#include "base/error.hpp"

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

AroundAxis::AroundAxis(const Shape& shape, int axis)
    : outer(element_count(std::span(shape).first(axis))),
      length(shape[axis]),
      inner(element_count(std::span(shape).subspan(axis + 1))) {}

}  // namespace tindra
