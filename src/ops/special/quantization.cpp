// Rounding to integers magnifies the last bit of a quotient, so these operators divide and scale in the precision
// that ONNX gives them, which is float32 even where the graph is being run in float64.

#include <algorithm>

#include "ops/families.hpp"
#include "ops/nn/conv.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matmul.hpp"
#include "ops/nn/window.hpp"
#include "ops/quantization.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

DType type_attribute(const Attributes& attributes, std::string_view name, DType fallback) {
  const std::int64_t code = attributes.get_int(name);
  return code == 0 ? fallback : dtype_from_onnx(code);
}

void expect_quantized(DType type) {
  TINDRA_REQUIRE((is_integer(type) && bits_of(type) <= 32) || (is_float(type) && bits_of(type) <= 8), kInvalidModel,
                 "{} is not a quantised type", name_of(type));
}

void round_to_precision(Doubles& values, DType precision) {
  Tensor rounded(precision == DType::kFloat64 ? DType::kFloat32 : precision, {std::ssize(values)});
  assign(rounded, values);
  values = to_doubles(rounded);
}

// Rounds values that are already divided by their scale, adds the zero points and saturates. NaN counts as zero.
void write_quantized(Tensor& output, Doubles values, const Doubles& zero_points, bool saturate = true) {
  const DType type = output.type();
  const bool is_whole = is_integer(type);
  const double lowest = is_whole ? round_to_integer_type(-HUGE_VAL, type) : 0;
  const double highest = is_whole ? round_to_integer_type(HUGE_VAL, type) : 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double zero_point = zero_points[zero_points.size() == 1 ? 0 : i % zero_points.size()];
    if (is_whole) {
      const double steps = std::isnan(values[i]) ? 0 : std::rint(values[i]);
      values[i] = std::clamp(steps + zero_point, lowest, highest);
    } else {
      values[i] += zero_point;
    }
  }
  narrow(values.data(), output.size(), type, output.mutable_raw(), saturate);
}

// The scale and zero point, inputs 1 and 2, hold one value for the tensor, for each index of an axis, or for each
// block.
void expect_granularity(const InferContext& context) {
  const SymShape& scale = context.shape(1);
  const std::int64_t block = context.attributes().get_int("block_size");
  TINDRA_REQUIRE(block >= 0, kInvalidModel, "'block_size' cannot be negative");
  if (scale.size() <= 1 && !differ(product(scale), 1)) {
    if (product(scale) == 1) expect_one_element(context, 2);
    return;
  }
  expect_shape(context, 2, scale);
  SymShape shape = context.shape(0);
  const int axis = normalize_axis(context.attributes().get_int("axis"), context.rank(0));
  if (block > 0) shape[axis] = ceil_div(shape[axis], block);
  expect_shape(context, 1, block > 0 ? shape : SymShape{shape[axis]});
}

// A scale or zero point for each element of input 0. An omitted one is 0.
Doubles per_element(const ComputeContext& context, int input) {
  const Shape& shape = context.input(0).shape();
  const Doubles values = doubles_or(context, input, 1);
  Doubles result(context.input(0).size(), values[0]);
  if (values.size() == 1) return result;
  const int axis = normalize_axis(context.attributes().get_int("axis"), static_cast<int>(shape.size()));
  const std::int64_t block = context.attributes().get_int("block_size");
  const std::int64_t inner = size_from_axis(shape, axis + 1);
  const std::int64_t blocks = block > 0 ? context.input(input).shape()[axis] : 0;
  for (std::int64_t i = 0; i < std::ssize(result); ++i) {
    const std::int64_t along = i / inner % shape[axis];
    result[i] = values[block == 0 ? along : (i / inner / shape[axis] * blocks + along / block) * inner + i % inner];
  }
  return result;
}

void infer_quantize(InferContext& context) {
  for (const int input : {0, 1}) {
    if (context.type(input) != DType::kInt32) expect_float(context, {input});
  }
  expect_granularity(context);
  const DType type =
      type_attribute(context.attributes(), "output_dtype", context.has_input(2) ? context.type(2) : DType::kUInt8);
  expect_quantized(type);
  expect_type(context, 2, {type});
  TINDRA_REQUIRE(is_float(type_attribute(context.attributes(), "precision", DType::kFloat32)), kInvalidModel,
                 "'precision' must be a float type");
  context.set_output(0, type, context.shape(0));
}

void compute_quantize(ComputeContext& context) {
  const DType scale_type = context.input(1).type();
  const DType natural = is_float(scale_type) && bits_of(scale_type) >= 16 ? scale_type : DType::kFloat32;
  const DType precision = type_attribute(context.attributes(), "precision", natural);
  Doubles x = to_doubles(context.input(0));
  Doubles scales = per_element(context, 1);
  round_to_precision(x, precision);
  round_to_precision(scales, precision);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] /= scales[i];
  round_to_precision(x, precision);
  write_quantized(context.output(), std::move(x), per_element(context, 2), context.attributes().get_flag("saturate"));
}

void infer_dequantize(InferContext& context) {
  expect_quantized(expect_same_type(context, {0, 2}));
  expect_float(context, {1});
  expect_granularity(context);
  const DType type = type_attribute(context.attributes(), "output_dtype", context.type(1));
  TINDRA_REQUIRE(is_float(type), kInvalidModel, "'output_dtype' must be a float type, not {}", name_of(type));
  context.set_output(0, type, context.shape(0));
}

void compute_dequantize(ComputeContext& context) {
  const Doubles scales = per_element(context, 1);
  const Doubles zero_points = per_element(context, 2);
  Doubles x = to_doubles(context.input(0));
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = (x[i] - zero_points[i]) * scales[i];
  assign(context.output(), x);
}

void infer_dynamic_quantize(InferContext& context) {
  expect_float(context, {0});
  context.set_output(0, DType::kUInt8, context.shape(0));
  context.set_output(1, context.type(0), SymShape());
  context.set_output(2, DType::kUInt8, SymShape());
}

void compute_dynamic_quantize(ComputeContext& context) {
  Doubles x = to_doubles(context.input(0));
  float lowest = 0;
  float highest = 0;
  for (const double value : x) {
    lowest = std::min(lowest, static_cast<float>(value));
    highest = std::max(highest, static_cast<float>(value));
  }
  const float scale = (highest == lowest ? 1 : highest - lowest) / 255;
  const Doubles zero_point{round_to_integer_type(-lowest / scale, DType::kUInt8)};
  for (double& value : x) value = static_cast<float>(value) / scale;
  write_quantized(context.output(), std::move(x), zero_point);
  if (context.has_output(1)) assign(context.output(1), Doubles{scale});
  if (context.has_output(2)) assign(context.output(2), zero_point);
}

// Which inputs of a quantised product are what. Each scale comes just before its zero point.
struct ProductInputs {
  explicit ProductInputs(const Node& node)
      : requantizes(node.op->name.starts_with("QLinear")),
        right(requantizes ? 3 : 1),
        right_zero(requantizes ? 5 : 3) {}

  static constexpr int kLeftScale = 1;
  static constexpr int kLeftZero = 2;
  static constexpr int kRightScale = 4;
  static constexpr int kOutputScale = 6;
  static constexpr int kOutputZero = 7;
  static constexpr int kBias = 8;
  bool requantizes;
  int right;
  int right_zero;
};

// Checks the types, and returns the output's.
DType quantized_product_type(const InferContext& context, const ProductInputs& inputs) {
  for (const DType type : {expect_same_type(context, {0, ProductInputs::kLeftZero}),
                           expect_same_type(context, {inputs.right, inputs.right_zero})}) {
    TINDRA_REQUIRE(bits_of(type) == 8 && (is_integer(type) || (inputs.requantizes && is_float(type))), kInvalidModel,
                   "the factors must have an 8-bit type, not {}", name_of(type));
  }
  if (!inputs.requantizes) return DType::kInt32;
  expect_float(context, {ProductInputs::kLeftScale, ProductInputs::kRightScale, ProductInputs::kOutputScale});
  expect_one_element(context, ProductInputs::kOutputScale);
  expect_one_element(context, ProductInputs::kOutputZero);
  expect_quantized(context.type(ProductInputs::kOutputZero));
  return context.type(ProductInputs::kOutputZero);
}

// A scale or zero point that broadcasts as meant: if it is a vector, it has `trailing` axes after its own.
template <class Size>
std::vector<Size> parameter_shape(std::vector<Size> shape, int trailing) {
  if (shape.size() == 1 && trailing > 0) shape.resize(1 + trailing, 1);
  return shape;
}

Doubles parameter_values(const ComputeContext& context, int input, int trailing, const Shape& target) {
  const Tensor& tensor = context.input(input);
  return broadcast_doubles(tensor.reshaped(tensor.size() == 1 ? Shape() : parameter_shape(tensor.shape(), trailing)),
                           target);
}

// As float64, in which sums of products of 8-bit numbers are exact.
Tensor less_zero_point(const ComputeContext& context, int input, int zero_input, int trailing) {
  Tensor values = convert(context.input(input), DType::kFloat64);
  if (!context.has_input(zero_input)) return values;
  auto* value = values.mutable_data<double>();
  for (const double zero : parameter_values(context, zero_input, trailing, values.shape())) *value++ -= zero;
  return values;
}

void write_product(ComputeContext& context, Doubles sums, int left_trailing, int right_trailing) {
  Tensor& output = context.output();
  if (!ProductInputs(context.node()).requantizes) {
    assign(output, sums);
    return;
  }
  const Doubles left = parameter_values(context, ProductInputs::kLeftScale, left_trailing, output.shape());
  const Doubles right = parameter_values(context, ProductInputs::kRightScale, right_trailing, output.shape());
  const auto scale = static_cast<float>(scalar_double(context.input(ProductInputs::kOutputScale)));
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] = static_cast<float>(sums[i]) * (static_cast<float>(left[i] * right[i]) / scale);
  }
  write_quantized(output, std::move(sums), to_doubles(context.input(ProductInputs::kOutputZero)));
}

// A parameter of a factor has one value, or one for each row of the left or column of the right factor.
void expect_matmul_parameter(const InferContext& context, int input, int factor) {
  if (!context.has_input(input)) return;
  SymShape target = context.shape(factor);
  const bool has_vector = context.rank(0) == 1 || context.rank(ProductInputs(context.node()).right) == 1;
  if (context.rank(factor) == 1 || (has_vector && context.rank(input) > 1)) {
    expect_one_element(context, input);
  } else if (context.rank(input) == 1) {
    expect_broadcasts_to(context, input, {target[target.size() - (factor == 0 ? 2 : 1)]});
  } else {
    target[target.size() - (factor == 0 ? 1 : 2)] = 1;
    expect_broadcasts_to(context, input, target);
  }
}

void infer_quantized_matmul(InferContext& context) {
  const ProductInputs inputs(context.node());
  SymShape shape = matmul_shape(context.shape(0), context.shape(inputs.right));
  expect_matmul_parameter(context, ProductInputs::kLeftZero, 0);
  expect_matmul_parameter(context, inputs.right_zero, inputs.right);
  if (inputs.requantizes) {
    expect_matmul_parameter(context, ProductInputs::kLeftScale, 0);
    expect_matmul_parameter(context, ProductInputs::kRightScale, inputs.right);
  }
  context.set_output(0, quantized_product_type(context, inputs), std::move(shape));
}

void compute_quantized_matmul(ComputeContext& context) {
  const ProductInputs inputs(context.node());
  const Tensor sums = matmul_wide(context.threads(), less_zero_point(context, 0, ProductInputs::kLeftZero, 1),
                                  less_zero_point(context, inputs.right, inputs.right_zero, 0));
  write_product(context, to_doubles(sums), context.input(inputs.right).rank() == 1 ? 0 : 1, 0);
}

void infer_quantized_conv(InferContext& context) {
  const ProductInputs inputs(context.node());
  SymShape shape =
      conv_output_shape(WindowKind::kConv, context.attributes(), context.shape(0), context.shape(inputs.right));
  expect_one_element(context, ProductInputs::kLeftZero);
  expect_broadcasts_to(context, inputs.right_zero, {shape[1]});
  if (inputs.requantizes) {
    expect_one_element(context, ProductInputs::kLeftScale);
    expect_broadcasts_to(context, ProductInputs::kRightScale, {shape[1]});
    expect_shape(context, ProductInputs::kBias, {shape[1]});
    expect_type(context, ProductInputs::kBias, {DType::kInt32});
  }
  context.fails_if_zero(std::span(shape).subspan(2));
  context.set_output(0, quantized_product_type(context, inputs), std::move(shape));
}

void compute_quantized_conv(ComputeContext& context) {
  const ProductInputs inputs(context.node());
  const int rank = context.input(0).rank();
  Doubles sums = convolve(context, less_zero_point(context, 0, ProductInputs::kLeftZero, 0),
                          less_zero_point(context, inputs.right, inputs.right_zero, rank - 1));
  add_channel_bias(context, ProductInputs::kBias, sums);
  write_product(context, std::move(sums), 0, rank - 2);
}

Quantization as_dynamic_quantizer(const Node& /*node*/) { return {.rounds_result = true}; }

Quantization as_quantized_product(const Node& node) {
  const ProductInputs inputs(node);
  if (!inputs.requantizes) return {.numbers = {0, inputs.right}};
  return {.numbers = {0, inputs.right},
          .scales = {ProductInputs::kLeftScale, ProductInputs::kRightScale},
          .rounds_result = true,
          .result_scale = ProductInputs::kOutputScale};
}

}  // namespace

void register_quantization(OpRegistry& registry) {
  registry.add({"QuantizeLinear", 10,
                "x, y_scale, y_zero_point? -> y | axis:int=1@13-, block_size:int=0@21-, output_dtype:int=0@21-, "
                "precision:int=0@23-, saturate:int=1@19-",
                infer_quantize, compute_quantize},
               as_quantizer);
  registry.add({"DequantizeLinear", 10,
                "x, x_scale, x_zero_point? -> y | axis:int=1@13-, block_size:int=0@21-, output_dtype:int=0@23-",
                infer_dequantize, compute_dequantize},
               as_dequantizer);
  registry.add(
      {"DynamicQuantizeLinear", 11, "x -> y, y_scale, y_zero_point", infer_dynamic_quantize, compute_dynamic_quantize},
      as_dynamic_quantizer);
  registry.add({"MatMulInteger", 10, "A, B, a_zero_point?, b_zero_point? -> Y", infer_quantized_matmul,
                compute_quantized_matmul, 0, matmul_flops},
               as_quantized_product);
  registry.add({"QLinearMatMul", 10, "a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point -> y",
                infer_quantized_matmul, compute_quantized_matmul, 0, matmul_flops},
               as_quantized_product);
  registry.add({"ConvInteger", 10,
                "x, w, x_zero_point?, w_zero_point? -> y | auto_pad:string=NOTSET, dilations:ints, group:int=1, "
                "kernel_shape:ints, pads:ints, strides:ints",
                infer_quantized_conv, compute_quantized_conv, 0, conv_flops<1>},
               as_quantized_product);
  registry.add({"QLinearConv", 10,
                "x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, B? -> y | "
                "auto_pad:string=NOTSET, dilations:ints, group:int=1, kernel_shape:ints, pads:ints, strides:ints",
                infer_quantized_conv, compute_quantized_conv, 0, conv_flops<3>},
               as_quantized_product);
}

}  // namespace tindra
