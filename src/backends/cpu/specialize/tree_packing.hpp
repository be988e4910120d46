#pragma once

#include "kernels/trees/forest.hpp"
#include "ops/ml/tree_ensemble.hpp"

namespace tindra::cpu {

// Every feature of that type, float32 or float64, takes the same branches in the result as in the original.
kernels::PackedTrees pack_trees(const TreeEnsemble& trees, DType features);

}  // namespace tindra::cpu
