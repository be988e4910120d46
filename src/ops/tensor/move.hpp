#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/sym.hpp"
#include "ops/op.hpp"
#include "tensor/shape.hpp"

// Moving elements without looking at them: one copy of the code for each element size, and one for strings.

namespace tindra {

// Calls `visit.operator()<Cell>()` with a type that holds one element of `type` and needs no alignment.
template <class Visit>
void visit_cell(DType type, const Visit& visit) {
  if (type == DType::kString) return visit.template operator()<std::string>();
  switch (size_of(type)) {
    case 1: return visit.template operator()<std::array<std::byte, 1>>();
    case 2: return visit.template operator()<std::array<std::byte, 2>>();
    case 4: return visit.template operator()<std::array<std::byte, 4>>();
    case 8: return visit.template operator()<std::array<std::byte, 8>>();
    case 16: return visit.template operator()<std::array<std::byte, 16>>();
    default: fail(ErrorCode::kInvalidModel, "expected a tensor, got a {}", name_of(type));
  }
}

template <class Cell>
const Cell* cells_of(const Tensor& tensor) {
  return reinterpret_cast<const Cell*>(tensor.bytes().data());
}

template <class Cell>
Cell* mutable_cells_of(Tensor& tensor) {
  return static_cast<Cell*>(tensor.mutable_raw());
}

// Single elements are common, and not worth a call to memmove.
template <class Cell>
void copy_cells(const Cell* from, std::int64_t count, Cell* to) {
  if (count == 1) {
    *to = *from;
  } else {
    std::copy_n(from, count, to);
  }
}

// Where the elements of an index space lie in a tensor.
struct Placement {
  Strides strides;
  std::int64_t offset = 0;
};

// Both placements must stay inside their tensors for every index in `shape`.
void copy_strided(const Shape& shape, const Tensor& from, const Placement& source, Tensor& to, const Placement& target);

// Elements picked from a tensor by strides, as Transpose, Slice, Expand and Tile do.
struct StridedView {
  Shape shape;
  Placement source;
};

StridedView permuted_view(const Shape& shape, std::span<const std::int64_t> permutation);
StridedView broadcast_view(const Shape& shape, const Shape& target);

// Fills `to` with the view's elements in row-major order.
void copy_view(const Tensor& from, const StridedView& view, Tensor& to);
std::vector<Sym> copy_view(const std::vector<Sym>& from, const StridedView& view);

void copy_all(const Tensor& from, Tensor& to);
void fill_with(Tensor& tensor, const Tensor& element);

// The slices of `data` at `indices` along `axis`. The indices must lie in [0, size).
void take_slices(const Tensor& data, int axis, std::span<const std::int64_t> indices, Tensor& to,
                 const Threads& threads = {});
Tensor take_slices(const Tensor& data, int axis, std::span<const std::int64_t> indices, const Threads& threads = {});

// An index in [-size, size) counted from the front. Throws for any other.
inline std::int64_t checked_index(std::int64_t index, std::int64_t size) {
  TINDRA_REQUIRE(index >= -size && index < size, kRunFailed, "index {} is out of range for an axis of size {}", index,
                 size);
  return index < 0 ? index + size : index;
}

}  // namespace tindra
