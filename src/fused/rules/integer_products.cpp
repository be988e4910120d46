// Products of 8-bit activations with 8-bit weights, or with one another, become quantised Conv and MatMul nodes,
// whether they are written as ConvInteger and MatMulInteger or as float operators between DequantizeLinear nodes.

#include <algorithm>
#include <limits>

#include "fused/products.hpp"
#include "fused/rules/claims.hpp"
#include "fused/rules/quantized_operand.hpp"
#include "passes/operands.hpp"
#include "passes/rules/channel_affine.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra::fused {
namespace {

using namespace pattern;

bool is_convolution(const Node& node) { return node.op->name.starts_with("Conv"); }

bool can_multiply(const Match& m, const QuantizedOperand& x, const QuantizedOperand& weights, int column_axis) {
  const Graph& graph = m.graph();
  if (!is_per_tensor_byte(graph, x)) return false;
  if (is_convolution(m.root())) return is_byte_weight(graph, weights, column_axis);
  const int rank = graph.info(weights.values).rank();
  if (rank == 2 && is_byte_weight(graph, weights, column_axis)) return true;
  // MatMulInteger's second factor may have a zero point for each column.
  const bool has_zero_for_each_column =
      rank >= 2 && weights.scale == ValueId::kNone &&
      graph.info(weights.zero_point).shape == SymShape{m.shape(weights.values).back()};
  return rank >= 2 && is_per_tensor_byte(graph, has_zero_for_each_column ? QuantizedOperand{weights.values} : weights);
}

// Integer operators may wrap around, but a product of floats must not.
bool sums_fit_in_int32(const Match& m, const QuantizedOperand& weights, int column_axis) {
  constexpr std::int64_t kLargestSumOfWeights = std::numeric_limits<std::int32_t>::max() / 255;
  const SymShape& shape = m.shape(weights.values);
  const Sym depth = column_axis == 0 ? product(std::span(shape).subspan(1)) : shape[shape.size() - 2];
  if (depth.is_constant() && depth.value() <= kLargestSumOfWeights / 255) return true;
  if (!is_byte_weight(m.graph(), weights, column_axis)) return false;
  const Tensor& values = m.graph().constant(weights.values);
  const Ints zero_points =
      weights.zero_point != ValueId::kNone ? to_int64s(m.graph().constant(weights.zero_point)) : Ints{0};
  const int flip = values.type() == DType::kInt8 ? 128 : 0;
  const std::int64_t run = column_axis == 0 ? depth.value() : 1;  // Of weights in one column.
  Ints sizes(column_axis == 0 ? values.shape().front() : values.shape().back());
  const auto* weight = static_cast<const std::uint8_t*>(values.raw());
  for (const std::uint8_t* const end = weight + values.size(); weight != end;) {
    for (std::size_t column = 0; column < sizes.size(); ++column) {
      const std::int64_t zero_point = zero_points[zero_points.size() == 1 ? 0 : column] + flip;
      for (std::int64_t i = 0; i < run; ++i) sizes[column] += std::abs((*weight++ ^ flip) - zero_point);
    }
  }
  return std::ranges::max(sizes) <= kLargestSumOfWeights;
}

// The root's product, as int32 or, given scales, as float32. Weights with `column_axis` 0 have a row for each column.
ValueId add_integer_product(Rewrite& r, const QuantizedOperand& x, const QuantizedOperand& weights, int column_axis,
                            ValueId bias = ValueId::kNone) {
  const Quantization quantization{true, x.zero_point, weights.zero_point, weights.scale, x.scale};
  if (is_convolution(r.root()))
    return add(r, Conv{x.values, weights.values, ConvWindow::of(r.root()), {bias}, quantization});
  const ValueId matrix = column_axis == 0 ? r.add("Transpose", {weights.values}) : weights.values;
  return add(r, MatMul{x.values, matrix, {bias}, quantization});
}

void replace_integer_operator(Rewrite& r) {
  const Node& node = r.root();
  const QuantizedOperand x{.values = node.input(0), .zero_point = node.input(2)};
  const QuantizedOperand weights{.values = node.input(1), .zero_point = node.input(3)};
  const int column_axis = is_convolution(node) ? 0 : 1;
  if (can_multiply(r, x, weights, column_axis)) r.replace_root(add_integer_product(r, x, weights, column_axis));
}

bool is_plain_gemm(const Attributes& attributes) {
  return !attributes.get_flag("transA") && attributes.get_float("alpha") == 1 && attributes.get_float("beta") == 1;
}

void replace_dequantized_product(Rewrite& r) {
  const Node& node = r.root();
  const auto operand_of = [](const Node& dequantize) {
    return QuantizedOperand{dequantize.input(0), dequantize.input(1), dequantize.input(2)};
  };
  QuantizedOperand x = operand_of(r.node("x"));
  QuantizedOperand weights = operand_of(r.node("w"));
  const bool is_gemm = node.is("Gemm");
  if (r.has("transposed") && permutation_of(r.graph(), r.node("transposed")) != Ints{1, 0}) return;
  const bool is_transposed = r.has("transposed") != (is_gemm && node.attributes.get_flag("transB"));
  const int column_axis = node.is("Conv") || is_transposed ? 0 : 1;
  if (!can_multiply(r, x, weights, column_axis) || (is_gemm && !is_plain_gemm(node.attributes)) ||
      !sums_fit_in_int32(r, weights, column_axis))
    return;
  if (!has_one_element(r.graph(), weights.scale) &&
      normalize_axis(r.node("w").attributes.get_int("axis"), r.info("w").rank()) != column_axis)
    return;
  if (r.graph().constant(x.scale) && r.graph().constant(weights.scale)) {
    Tensor scales = r.graph().constant(weights.scale).clone();
    for (float& scale : std::span(scales.mutable_data<float>(), scales.size()))
      scale *= *r.graph().constant(x.scale).data<float>();
    weights.scale = r.add_constant(scales);
    x.scale = ValueId::kNone;
  }
  const ValueId addend = node.input(2);
  const ValueId product = add_integer_product(r, x, weights, column_axis, is_gemm ? ValueId::kNone : addend);
  r.replace_root(is_gemm && addend != ValueId::kNone ? r.add("Add", {product, addend}) : product);
}

// Mul(Cast(sums), scale), as dynamic quantisation writes it.
template <class Product>
void take_in_scale(Rewrite& r) {
  const SymShape& result = r.shape("sums");
  const SymShape& scale = r.shape("scale");
  if (r.info("sums").type != DType::kInt32 || r.shape(r.result()) != result) return;
  if (tindra::product(scale) != 1 && !is_per_channel(scale, result, std::is_same_v<Product, Conv>)) return;
  auto scaled = read<Product>(r.node("sums"));
  Quantization& quantization = scaled.quantization;
  quantization.scale = r["scale"];
  // The product of the two scales needs no step of its own.
  if (const Node* factors = r.graph().producer(r["scale"]);
      factors != nullptr && factors->is("Mul") && !factors->is_excluded) {
    const int own = has_one_element(r.graph(), factors->input(0)) ? 0 : 1;
    if (has_one_element(r.graph(), factors->input(own)) && r.graph().info(factors->input(1 - own)).shape == scale) {
      quantization.x_scale = factors->input(own);
      quantization.scale = factors->input(1 - own);
    }
  }
  r.replace_root(add(r, std::move(scaled)));
}

// onnxruntime's dynamic quantiser rounds a convolution's bias to the units of its sums, and adds it to those.
void scale_bias_apart(Rewrite& r) {
  const SymShape& result = r.shape(r.result());
  if (r.info("sums").type != DType::kInt32 || r.shape("sums") != result) return;
  if (!is_per_channel(r.shape("bias"), result, is<Conv>(r.node("sums")))) return;
  const auto scaled = [&](std::string_view integers) {
    const ValueId floats = r.add("Cast", {r[integers]}, {{"to", static_cast<std::int64_t>(DType::kFloat32)}});
    return r.add("Mul", {floats, r["scale"]});
  };
  const ValueId product = scaled("sums");
  r.replace_root(r.add("Add", {product, scaled("bias")}));
}

// Quantisation-aware training leaves a batch norm after its convolution, since the weights are rounded without it.
void take_in_batch_norm(Rewrite& r) {
  auto conv = read<Conv>(r.node("conv"));
  const Tensor& scales = r.graph().constant(conv.quantization.scale);
  const Tensor& bias = r.graph().constant(conv.epilogue.bias);
  if (!scales || (!bias && conv.epilogue.bias != ValueId::kNone)) return;
  const std::int64_t channels = r.graph().constant(conv.weights).shape()[0];
  const std::optional<ChannelAffine> norm = batch_norm_as_affine(r.graph(), r.root(), channels);
  if (!norm) return;
  ChannelAffine own{to_doubles(scales), bias ? to_doubles(bias) : std::vector<double>(channels)};
  own.scale.resize(channels, double{own.scale.front()});
  const ChannelAffine both = own.then(*norm);
  if (!both.fits_float()) return;
  conv.quantization.scale = r.add_constant(convert(Tensor::of({channels}, both.scale), DType::kFloat32));
  conv.epilogue.bias = r.add_constant(convert(Tensor::of({channels}, both.shift), DType::kFloat32));
  r.replace_root(add(r, std::move(conv)));
}

}  // namespace

std::vector<Rule> integer_product_rules(const Claims& claims) {
  const auto on_floats = [&claims](const Match& m) { return claims.may_take(m.graph(), m.root()); };
  const Pattern x = op("DequantizeLinear").shared().named("x");
  const Pattern w = op("DequantizeLinear").shared().named("w");
  const Pattern matrix = w | op("Transpose", {w}).shared().named("transposed");
  const auto scaled = [](const Pattern& product) { return op("Cast", {product.named("sums")}) * any("scale"); };
  const Pattern sums = (pattern_of<Conv>() | pattern_of<MatMul>()).shared().named("sums");
  return {
      {"integer-products", op("ConvInteger") | op("MatMulInteger"), claims.on_data(), replace_integer_operator},
      {"integer-products",
       op("Conv", {x, w, optional(any())}) | op("Gemm", {x, matrix, optional(any())}) | matmul(x, matrix),
       [=, &claims](const Match& m) { return claims.options().has_byte_kernels && on_floats(m); },
       replace_dequantized_product},
      {"integer-products", op("Cast", {sums + any("bias")}) * any("scale"), on_floats, scale_bias_apart},
      {"integer-products", scaled(pattern_of<Conv>()), on_floats, take_in_scale<Conv>},
      {"integer-products", scaled(pattern_of<MatMul>()), on_floats, take_in_scale<MatMul>},
      {"integer-products", op("BatchNormalization", {pattern_of<Conv>().named("conv"), any(), any(), any(), any()}),
       on_floats, take_in_batch_norm},
  };
}

}  // namespace tindra::fused
