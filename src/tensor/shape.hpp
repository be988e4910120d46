#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tindra/tensor.hpp"

namespace tindra {

inline constexpr int kMaxRank = 64;

// Steps between neighbours along each axis, in elements.
using Strides = std::vector<std::int64_t>;

// Throws on a negative dimension or an overflow.
std::int64_t element_count(std::span<const std::int64_t> shape);

Strides row_major_strides(const Shape& shape);

// The strides that read a row-major `shape` as if broadcast to `target`: 0 along repeated axes.
Strides broadcast_strides(const Shape& shape, const Shape& target);

// An axis in [-rank, rank) as an index. Throws for any other.
int normalize_axis(std::int64_t axis, int rank);

std::string to_string(const Shape& shape);  // "[1, 3, 224, 224]"

}  // namespace tindra
