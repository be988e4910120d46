#pragma once

#include "tindra/tensor.hpp"

namespace tindra {

// A longer sequence, which shares the items of the given one where it can. Building a sequence item by item therefore
// takes time in proportion to its length. The given one stays as it is, and other threads may be using it.
Tensor with_item_appended(const Tensor& sequence, Tensor item);

}  // namespace tindra
