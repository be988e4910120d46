#pragma once

#include "ops/op.hpp"

namespace tindra {

// As numpy.matmul: leading axes broadcast, and a vector is a matrix that loses its added axis again.
// Throws if the shapes provably do not fit.
SymShape matmul_shape(const SymShape& a, const SymShape& b);
Shape matmul_shape(const Shape& a, const Shape& b);

// The product as float64 or, of integers, as int64.
Tensor matmul_wide(const Threads& threads, const Tensor& a, const Tensor& b);

// For any operator whose first input is the left factor.
Sym matmul_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs);

}  // namespace tindra
