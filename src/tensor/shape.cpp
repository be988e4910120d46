#include "tensor/shape.hpp"

#include "base/checked.hpp"
#include "base/text.hpp"

namespace tindra {

std::int64_t element_count(std::span<const std::int64_t> shape) {
  // Zeros are skipped in the product, so that the strides of an empty tensor cannot overflow either.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    TINDRA_REQUIRE(size >= 0, kInvalidModel, "the shape [{}] has a negative dimension", join(shape));
    empty = empty || size == 0;
    TINDRA_REQUIRE(size == 0 || !__builtin_mul_overflow(count, size, &count), kLimitExceeded,
                   "the shape [{}] has more elements than 64 bits can count", join(shape));
  }
  return empty ? 0 : count;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, const Shape& target) {
  TINDRA_REQUIRE(shape.size() <= target.size(), kRunFailed, "{} does not broadcast to {}", to_string(shape),
                 to_string(target));
  Strides strides(target.size(), 0);
  const std::size_t missing = target.size() - shape.size();
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    TINDRA_REQUIRE(shape[axis] == target[axis + missing], kRunFailed, "{} does not broadcast to {}", to_string(shape),
                   to_string(target));
    strides[axis + missing] = stride;
    stride *= shape[axis];
  }
  return strides;
}

int normalize_axis(std::int64_t axis, int rank) {
  TINDRA_REQUIRE(axis >= -rank && axis < rank, kInvalidModel, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Shape& shape) { return "[" + join(shape) + "]"; }

}  // namespace tindra
