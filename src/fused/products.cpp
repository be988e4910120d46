#include "fused/products.hpp"

#include "ops/nn/matmul.hpp"

namespace tindra::fused {
namespace {

void check_factors(const Operands& operands, ValueId x, ValueId weights, const Quantization& quantization,
                   Sym channels) {
  const auto check = [&](std::string_view name, ValueId factor, ValueId zero, Sym zeros) {
    const DType type = operands.info(factor).type;
    if (!quantization.is_present) {
      operands.require_type(name, factor);
    } else if (type != DType::kInt8) {
      operands.require_type(name, factor, DType::kUInt8);
    }
    operands.require_elements("zero point", zero, type, {1, zeros});
  };
  check("x", x, quantization.x_zero, 1);
  check("weights", weights, quantization.weights_zero, channels);
}

Tensor scaled_sums(const Twin& twin, const Tensor& sums, const Quantization& quantization, int channel_axis) {
  if (quantization.scale == ValueId::kNone) return sums;
  Tensor scale = along_axis(twin[quantization.scale], channel_axis, sums.rank());
  if (quantization.x_scale != ValueId::kNone)
    scale = twin.apply("Mul", {twin[quantization.x_scale].reshaped({}), scale});
  return twin.apply("Mul", {twin.cast(sums), scale});
}

}  // namespace

void ConvWindow::for_each_list(FunctionRef<void(std::string_view, Ints&)> visit) {
  visit("strides", strides);
  visit("dilations", dilations);
  visit("pads", pads);
  visit("kernel_shape", kernel_shape);
  visit("output_padding", output_padding);
  visit("output_shape", output_shape);
}

ConvWindow ConvWindow::of(const Node& convolution_or_pool) {
  const Attributes& attributes = convolution_or_pool.attributes;
  ConvWindow window{.kind = convolution_or_pool.is("ConvTranspose") ? WindowKind::kConvTranspose : WindowKind::kConv,
                    .groups = attributes.get_int("group", 1),
                    .auto_pad = std::string(attributes.get_string("auto_pad"))};
  window.for_each_list([&](std::string_view name, Ints& list) { list = attributes.get_ints(name, {}); });
  return window;
}

Attributes ConvWindow::as_attributes() const {
  Attributes attributes = {{"group", groups}, {"auto_pad", auto_pad}};
  ConvWindow(*this).for_each_list([&](std::string_view name, Ints& list) {
    if (!list.empty()) attributes.set(name, std::move(list));
  });
  return attributes;
}

SymShape ConvWindow::result_shape(const SymShape& x, const SymShape& weights) const {
  return conv_output_shape(kind, as_attributes(), x, weights);
}

SymWindow ConvWindow::resolved(const SymShape& x, const SymShape& weights) const {
  return sym_window(kind, as_attributes(), x, std::span(weights).subspan(2));
}

Window ConvWindow::resolved(const Shape& x, const Shape& weights) const {
  return fixed_window(kind, as_attributes(), x, std::span(weights).subspan(2));
}

DType product_type(const Operands& operands, const Quantization& quantization, const Epilogue& epilogue,
                   const SymShape& result, Sym channels) {
  const bool sums_integers = quantization.is_present;
  const ValueId scale = quantization.scale;
  epilogue.check(operands, result, channels);
  operands.require_elements("x_scale", quantization.x_scale, DType::kFloat32, {1});
  TINDRA_REQUIRE(scale != ValueId::kNone || quantization.x_scale == ValueId::kNone, kInvalidModel,
                 "'x_scale' is a factor of a scale, and it has none");
  operands.require_elements("scale", scale, DType::kFloat32, {1, channels});
  TINDRA_REQUIRE(sums_integers || scale == ValueId::kNone, kInvalidModel, "only a product of integers has a scale");
  if (!sums_integers || scale != ValueId::kNone) return DType::kFloat32;
  TINDRA_REQUIRE(epilogue.is_empty(), kInvalidModel, "a product of integers needs a scale before its epilogue");
  return DType::kInt32;
}

Results Conv::infer(const Operands& operands) const {
  TINDRA_REQUIRE(!quantization.is_present || !window.is_transposed(), kInvalidModel,
                 "a transposed convolution cannot be quantised");
  SymShape shape = window.result_shape(operands.shape(x), operands.shape(weights));
  check_factors(operands, x, weights, quantization, shape[1]);
  const DType type = product_type(operands, quantization, epilogue, shape, shape[1]);
  return {{type, std::move(shape)}};
}

Tensor Conv::define(const Twin& twin) const {
  const char* op = quantization.is_present ? "ConvInteger" : window.is_transposed() ? "ConvTranspose" : "Conv";
  const Tensor sums = twin.apply(
      op, {twin[x], twin[weights], twin[quantization.x_zero], twin[quantization.weights_zero]}, window.as_attributes());
  return epilogue.applied(twin, scaled_sums(twin, sums, quantization, 1), 1);
}

Results MatMul::infer(const Operands& operands) const {
  if (quantization.is_present) operands.require_rank("weights", weights, 2);
  if (epilogue.bias != ValueId::kNone || epilogue.residual != ValueId::kNone)
    operands.require_rank("weights", weights, 2, 2);
  SymShape shape = matmul_shape(operands.shape(x), operands.shape(weights));
  const Sym columns = operands.shape(weights).back();
  check_factors(operands, x, weights, quantization, columns);
  const DType type = product_type(operands, quantization, epilogue, shape, columns);
  return {{type, std::move(shape)}};
}

Tensor MatMul::define(const Twin& twin) const {
  const Tensor sums = twin.apply(quantization.is_present ? "MatMulInteger" : "MatMul",
                                 {twin[x], twin[weights], twin[quantization.x_zero], twin[quantization.weights_zero]});
  const int columns = sums.rank() - 1;
  return epilogue.applied(twin, scaled_sums(twin, sums, quantization, columns), columns);
}

}  // namespace tindra::fused
