#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tindra/tensor.hpp"

// Cutting tensors of any element type into pieces, and joining them.

namespace tindra {

// `count` indices of `axis`, from `first` on.
Tensor cut_piece(const Tensor& tensor, int axis, std::int64_t first, std::int64_t count);

// One index of `axis`, without that axis.
Tensor pick_piece(const Tensor& tensor, int axis, std::int64_t index);

// Along an existing or a new axis, which may be negative. Throws unless there are pieces and they fit together.
Tensor concatenate_pieces(std::span<const Tensor> pieces, std::int64_t axis);
Tensor stack_pieces(std::span<const Tensor> pieces, std::int64_t axis);

// `type` is kSequence or kOptional.
Tensor make_container(DType type, std::vector<Tensor> items);

// Throws unless `container` has that type.
std::span<const Tensor> items_of(const Tensor& container, DType type = DType::kSequence);

}  // namespace tindra
