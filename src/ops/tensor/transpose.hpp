#pragma once

#include "ops/tensor/rules.hpp"

namespace tindra {

// Output axis i of a Transpose is input axis result[i]. The input's rank must be known.
Ints transpose_permutation(const Node& node, InputInfos inputs);

}  // namespace tindra
