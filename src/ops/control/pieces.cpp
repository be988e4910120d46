#include "ops/control/pieces.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "ops/nn/arrays.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {

Tensor cut_piece(const Tensor& tensor, int axis, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  const std::int64_t size = std::exchange(shape[axis], count);
  const std::int64_t inner = size_from_axis(shape, axis + 1);
  Tensor piece(tensor.type(), std::move(shape));
  for (std::int64_t row = 0; row * count * inner < piece.size(); ++row) {
    copy_run(tensor, (row * size + first) * inner, piece, row * count * inner, count * inner);
  }
  return piece;
}

Tensor pick_piece(const Tensor& tensor, int axis, std::int64_t index) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  return cut_piece(tensor, axis, index, 1).reshaped(std::move(shape));
}

Tensor concatenate_pieces(std::span<const Tensor> pieces, std::int64_t axis) {
  TINDRA_REQUIRE(!pieces.empty(), kRunFailed, "there are no tensors to join");
  const Tensor& model = pieces[0];
  const int along = normalize_axis(axis, model.rank());
  Shape shape = model.shape();
  std::int64_t total = 0;
  for (const Tensor& piece : pieces) {
    if (piece.rank() == model.rank()) shape[along] = piece.shape()[along];
    TINDRA_REQUIRE(piece.type() == model.type() && piece.shape() == shape, kRunFailed,
                   "{} {} and {} {} cannot be joined along axis {}", name_of(model.type()), to_string(model.shape()),
                   name_of(piece.type()), to_string(piece.shape()), along);
    total = checked_add(total, shape[along]);
  }
  shape[along] = total;
  Tensor joined(model.type(), shape);
  const std::int64_t inner = size_from_axis(shape, along + 1);
  for (std::int64_t row = 0, filled = 0; filled < joined.size(); ++row) {
    for (const Tensor& piece : pieces) {
      const std::int64_t count = piece.shape()[along] * inner;
      copy_run(piece, row * count, joined, filled, count);
      filled += count;
    }
  }
  return joined;
}

Tensor stack_pieces(std::span<const Tensor> pieces, std::int64_t axis) {
  std::vector<Tensor> widened;
  for (const Tensor& piece : pieces) {
    TINDRA_REQUIRE(!is_container(piece.type()), kRunFailed, "a {} cannot be stacked", name_of(piece.type()));
    Shape shape = piece.shape();
    shape.insert(shape.begin() + normalize_axis(axis, piece.rank() + 1), 1);
    widened.push_back(piece.reshaped(std::move(shape)));
  }
  return concatenate_pieces(widened, axis);
}

Tensor make_container(DType type, std::vector<Tensor> items) {
  Tensor container(type, {std::ssize(items)});
  std::ranges::move(items, container.mutable_data<Tensor>());
  return container;
}

std::span<const Tensor> items_of(const Tensor& container, DType type) {
  TINDRA_REQUIRE(container.type() == type, kRunFailed, "expected a value of type {}, not {}", name_of(type),
                 name_of(container.type()));
  return container.values<Tensor>();
}

}  // namespace tindra
