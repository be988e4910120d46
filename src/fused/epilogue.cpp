#include "fused/epilogue.hpp"

#include "fused/functions.hpp"

namespace tindra::fused {

void Epilogue::check(const Operands& operands, const SymShape& result, Sym channels) const {
  operands.require_elements("bias", bias, DType::kFloat32, {channels});
  operands.require_type("residual", residual);
  operands.require_broadcasts_to("residual", residual, result);
}

Tensor Epilogue::applied(const Twin& twin, Tensor result, int channel_axis) const {
  if (bias != ValueId::kNone) result = twin.apply("Add", {result, along_axis(twin[bias], channel_axis, result.rank())});
  if (residual != ValueId::kNone) result = twin.apply("Add", {result, twin[residual]});
  return apply(twin, activation, result);
}

std::string Epilogue::text() const {
  return (residual != ValueId::kNone ? " + residual" : "") + activation_text(activation);
}

bool is_per_channel(const SymShape& operand, const SymShape& result, bool convolves) {
  const std::size_t from_end = convolves ? result.size() - 1 : 1;
  const Sym channels = result[result.size() - from_end];
  return operand.size() >= from_end && operand[operand.size() - from_end] == channels && product(operand) == channels;
}

Tensor along_axis(const Tensor& values, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape.front() = values.size();
  return values.reshaped(std::move(shape));
}

}  // namespace tindra::fused
