// Operators on quantised numbers that dequantise their operands, apply one of ONNX's operators and quantise the result.

#include <algorithm>
#include <array>

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

constexpr int kInputsOfAnOperand = 3;  // The numbers, their scale and their zero point.

Quantization qlinear_operands(int first, int count, int result_scale) {
  Quantization operands{.rounds_result = true, .result_scale = result_scale};
  for (int i = 0; i < count; ++i) {
    operands.numbers.push_back(first + kInputsOfAnOperand * i);
    operands.scales.push_back(operands.numbers.back() + 1);
  }
  return operands;
}

Quantization as_qlinear_unary(const Node& /*node*/) { return qlinear_operands(0, 1, 3); }
Quantization as_qlinear_binary(const Node& /*node*/) { return qlinear_operands(0, 2, 6); }
Quantization as_qlinear_where(const Node& /*node*/) { return qlinear_operands(1, 2, 7); }
Quantization as_qlinear_concat(const Node& node) {
  return qlinear_operands(2, (node.input_count() - 2) / kInputsOfAnOperand, 0);
}

std::vector<ValueId> dequantize_operands(Expansion& e) {
  std::vector<ValueId> operands;
  for (const int at : quantization_of(e.node()).numbers)
    operands.push_back(e.add("DequantizeLinear", {e.input(at), e.input(at + 1), e.input(at + 2)}));
  return operands;
}

void quantize_result(Expansion& e, ValueId result) {
  const Quantization operands = quantization_of(e.node());
  const int scale = operands.all_scales().back();
  // The zero point gives the result its type, which is the first operand's.
  const ValueId zero_point =
      e.has_input(scale + 1)
          ? e.input(scale + 1)
          : e.add("CastLike", {e.constant(Tensor::zeros(DType::kUInt8, {})), e.input(operands.numbers.front())});
  e.add("QuantizeLinear", {result, e.input(scale), zero_point});
}

// QLinearAdd becomes Add, and so on, with the same attributes.
void expand_qlinear(Expansion& e) {
  TINDRA_REQUIRE(!e.attributes().get_flag("channels_last"), kUnsupported,
                 "'channels_last' is not supported. onnxruntime sets it when it optimises a model for one machine, so "
                 "use the model as its quantiser wrote it");
  Attributes attributes = e.attributes();
  attributes.erase("channels_last");
  const std::string_view op = std::string_view(e.node().op->name).substr(std::string_view("QLinear").size());
  quantize_result(e, e.add(op, dequantize_operands(e), std::move(attributes)));
}

void expand_qlinear_concat(Expansion& e) {
  const int count = e.node().input_count() - 2;
  TINDRA_REQUIRE(count > 0 && count % kInputsOfAnOperand == 0, kInvalidModel,
                 "each part needs its values, scale and zero point, but there are {} inputs after the first two",
                 count);
  expand_qlinear(e);
}

void expand_qlinear_where(Expansion& e) {
  const std::vector<ValueId> choices = dequantize_operands(e);
  quantize_result(e, e.add("Where", {e.input(0), choices[0], choices[1]}));
}

// The attribute "opset" says which of Softmax's two meanings it has.
void expand_qlinear_softmax(Expansion& e) {
  constexpr int kFirstAlongOneAxis = 13;
  const bool along_one_axis = e.attributes().get_int("opset") >= kFirstAlongOneAxis;
  const int opset =
      along_one_axis ? std::max(e.opset(), kFirstAlongOneAxis) : std::min(e.opset(), kFirstAlongOneAxis - 1);
  Attributes attributes = e.attributes();
  attributes.erase("opset");
  quantize_result(e, e.add_in(opset, "Softmax", dequantize_operands(e), std::move(attributes)));
}

// ONNX has since given its own QuantizeLinear and DequantizeLinear the 16-bit and 4-bit types that these were made for.
void expand_conversion(Expansion& e) {
  constexpr int kOpsetWithAxis = 13;
  constexpr int kOpsetWithAllTypes = 21;
  for (int i = 0; i < e.node().input_count(); ++i) {
    const auto is_older_type = [&](DType type) { return type == e.type(i); };
    if (e.has_input(i) &&
        std::ranges::none_of(std::array{DType::kFloat32, DType::kUInt8, DType::kInt8, DType::kInt32}, is_older_type))
      e.require_opset(kOpsetWithAllTypes);
  }
  if (e.rank(1) > 0) e.require_opset(kOpsetWithAxis);
  e.add(e.node().op->name, e.node().inputs, e.attributes());
}

}  // namespace

void register_qlinear(OpRegistry& registry) {
  registry.add(
      contrib_fusion("QuantizeLinear", "x, y_scale, y_zero_point? -> y | axis:int=1", expand_conversion, as_quantizer));
  registry.add(contrib_fusion("DequantizeLinear", "x, x_scale, x_zero_point? -> y | axis:int=1", expand_conversion,
                              as_dequantizer));

  constexpr std::string_view kBinary =
      "A, A_scale, A_zero_point?, B, B_scale, B_zero_point?, C_scale, C_zero_point? -> C";
  registry.add(expanded_contrib("QLinearAdd", kBinary, expand_qlinear, as_qlinear_binary));
  registry.add(expanded_contrib("QLinearMul", kBinary, expand_qlinear, as_qlinear_binary));
  registry.add(expanded_contrib("QLinearConcat", "Y_scale, Y_zero_point, inputs... -> Y | axis:int!",
                                expand_qlinear_concat, as_qlinear_concat));
  registry.add(expanded_contrib(
      "QLinearWhere", "condition, X, x_scale, x_zero_point, Y, y_scale, y_zero_point, z_scale, z_zero_point -> Z",
      expand_qlinear_where, as_qlinear_where));

#define TINDRA_QLINEAR_UNARY "X, X_scale, X_zero_point?, Y_scale, Y_zero_point? -> Y"
  const auto add_unary = [&](std::string_view name, std::string_view signature, void (*expand)(Expansion&)) {
    registry.add(expanded_contrib(name, signature, expand, as_qlinear_unary));
  };
  add_unary("QLinearSigmoid", TINDRA_QLINEAR_UNARY, expand_qlinear);
  add_unary("QLinearLeakyRelu", TINDRA_QLINEAR_UNARY " | alpha:float=0.01", expand_qlinear);
  add_unary("QLinearSoftmax", TINDRA_QLINEAR_UNARY " | axis:int, opset:int=13", expand_qlinear_softmax);
  add_unary("QLinearGlobalAveragePool", TINDRA_QLINEAR_UNARY " | channels_last:int=0", expand_qlinear);
  add_unary("QLinearAveragePool",
            TINDRA_QLINEAR_UNARY
            " | auto_pad:string=NOTSET, ceil_mode:int=0, channels_last:int=0, count_include_pad:int=0, "
            "dilations:ints, kernel_shape:ints!, pads:ints, strides:ints",
            expand_qlinear);
#undef TINDRA_QLINEAR_UNARY
}

}  // namespace tindra
