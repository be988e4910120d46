#include "fused/rules/quantized_operand.hpp"

#include <algorithm>
#include <array>

namespace tindra::fused {
namespace {

bool has_byte_types(const Graph& graph, const QuantizedOperand& operand) {
  const DType type = graph.info(operand.values).type;
  return (type == DType::kUInt8 || type == DType::kInt8) && graph.info(operand.values).shape &&
         (operand.scale == ValueId::kNone || graph.info(operand.scale).type == DType::kFloat32);
}

}  // namespace

bool has_one_element(const Graph& graph, ValueId value) {
  const std::optional<SymShape>& shape = graph.info(value).shape;
  return value == ValueId::kNone || (shape && shape->size() <= 1 && product(*shape) == 1);
}

bool is_per_tensor_byte(const Graph& graph, const QuantizedOperand& operand) {
  return has_byte_types(graph, operand) && has_one_element(graph, operand.scale) &&
         has_one_element(graph, operand.zero_point);
}

bool is_byte_weight(const Graph& graph, const QuantizedOperand& operand, int column_axis) {
  const Tensor& values = graph.constant(operand.values);
  if (!has_byte_types(graph, operand) || values.size() == 0 || values.rank() < 2) return false;
  return std::ranges::all_of(std::array{operand.scale, operand.zero_point}, [&](ValueId id) {
    const Tensor& given = graph.constant(id);
    return id == ValueId::kNone ||
           (given && (has_one_element(graph, id) || given.shape() == Shape{values.shape()[column_axis]}));
  });
}

ValueId add_like(Rewrite& r, const Node& node, ValueId first_input) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = first_input;
  return r.add(node.op, std::move(inputs), node.attributes);
}

}  // namespace tindra::fused
