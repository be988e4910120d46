#pragma once

#include "tindra/tensor.hpp"

namespace tindra {

// The numbers that the strings spell, in the wide type of `target`. Throws for one that is no number.
Tensor parse_numbers(const Tensor& texts, DType target);

}  // namespace tindra
