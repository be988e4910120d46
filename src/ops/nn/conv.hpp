#pragma once

#include "ops/nn/arrays.hpp"
#include "ops/op.hpp"

namespace tindra {

// The convolution of two tensors that have passed conv_output_shape(), without a bias.
Doubles convolve(const ComputeContext& context, const Tensor& input, const Tensor& weights);

// Adds the bias at input `input`, if there is one, to `sums`, which have the shape of output 0.
void add_channel_bias(ComputeContext& context, int input, Doubles& sums);

// For a convolution whose weights are input kWeights.
template <int kWeights>
Sym conv_flops(const Node& /*node*/, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  const SymShape weights = inputs[kWeights]->shape.value_or(SymShape(1));
  return 2 * product(outputs[0].shape.value_or(SymShape())) * product(std::span(weights).subspan(1));
}

}  // namespace tindra
