#pragma once

#include "passes/rewriter.hpp"

namespace tindra::fused {

// 8-bit integers and what they stand for. Either parameter may be kNone: a scale of 1, or a zero point of 0.
struct QuantizedOperand {
  ValueId values = ValueId::kNone;
  ValueId scale = ValueId::kNone;
  ValueId zero_point = ValueId::kNone;
};

bool has_one_element(const Graph& graph, ValueId value);

// Whether it has one float32 scale and one zero point for all its values.
bool is_per_tensor_byte(const Graph& graph, const QuantizedOperand& operand);

// Whether all of it is constant, and it has one of each parameter, or one for each index of `column_axis`.
bool is_byte_weight(const Graph& graph, const QuantizedOperand& operand, int column_axis);

// Adds the same node with another first input, which is how a conversion and its neighbour change places.
ValueId add_like(Rewrite& r, const Node& node, ValueId first_input);

}  // namespace tindra::fused
