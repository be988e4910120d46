#pragma once

#include "fused/operator.hpp"

namespace tindra::fused {

// What an operator does to its result on the way out: activation(result + bias + residual).
struct Epilogue {
  ValueId bias = ValueId::kNone;      // A value for each channel, in any shape.
  ValueId residual = ValueId::kNone;  // It broadcasts to the result.
  kernels::Unary activation;

  void fields(auto& f) {
    f.optional_input(bias);
    f.optional_input(residual);
    f.setting("activation", activation);
  }

  bool has_activation() const { return activation.op != kernels::UnaryOp::kIdentity; }
  bool is_empty() const { return bias == ValueId::kNone && residual == ValueId::kNone && !has_activation(); }

  void check(const Operands& operands, const SymShape& result, Sym channels) const;
  Tensor applied(const Twin& twin, Tensor result, int channel_axis) const;

  std::string text() const;  // " + residual + relu", for the name of a step.
};

// Whether an operand that broadcasts to a product's result has one value for each of its channels, and no others.
bool is_per_channel(const SymShape& operand, const SymShape& result, bool convolves);

// Values for each index of `axis`, or one for all, shaped to broadcast with a tensor of that rank.
Tensor along_axis(const Tensor& values, int axis, int rank);

}  // namespace tindra::fused
