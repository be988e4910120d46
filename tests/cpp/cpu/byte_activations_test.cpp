// Networks between QuantizeLinear and DequantizeLinear nodes. Most scales are powers of two, which makes every sum and
// every tie exact, so that the kernels must give the reference's very bytes.

#include <cmath>

#include "cpu/kernel_check.hpp"
#include "kernels/product/formats.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra::testing {
namespace {

class ByteActivations : public KernelTest {
 protected:
  struct Grid {
    float scale;
    Tensor zero_point;
  };

  DType byte_type() { return maybe() ? DType::kInt8 : DType::kUInt8; }

  Tensor integers(DType type, const Shape& shape, std::int64_t lowest, std::int64_t highest) {
    Ints values(element_count(shape));
    for (std::int64_t& value : values) value = between(lowest, highest);
    return convert(Tensor::of(shape, values), type);
  }

  // Within `reach` of the middle of the type's range.
  Tensor bytes(DType type, const Shape& shape, std::int64_t reach = 128) {
    const std::int64_t middle = type == DType::kInt8 ? 0 : 128;
    return integers(type, shape, middle - reach, middle + reach - 1);
  }

  Grid grid(float scale) { return {scale, bytes(byte_type(), {})}; }

  static ValueId dequantized(GraphBuilder& g, ValueId value, const Grid& on) {
    return g.op("DequantizeLinear", {value, g.scalar(on.scale), g.constant(on.zero_point)});
  }
  static ValueId quantized(GraphBuilder& g, ValueId value, const Grid& to) {
    return g.op("QuantizeLinear", {value, g.scalar(to.scale), g.constant(to.zero_point)});
  }
  static ValueId rounded(GraphBuilder& g, ValueId value, const Grid& to) {
    return dequantized(g, quantized(g, value, to), to);
  }

  ValueId byte_input(GraphBuilder& g, const Shape& shape, DType type) {
    if (g.graph().inputs().empty()) inputs_.clear();
    inputs_["x" + std::to_string(g.graph().inputs().size())] = bytes(type, shape);
    return g.fixed_input(shape, type);
  }
  ValueId input_on(GraphBuilder& g, const Shape& shape, const Grid& on) {
    return dequantized(g, byte_input(g, shape, on.zero_point.type()), on);
  }

  // Weights whose sums have about the size of their inputs.
  ValueId byte_weights(GraphBuilder& g, const Shape& shape) {
    const DType type = byte_type();
    const std::int64_t reach = one_of({16, 64, 128});
    const std::int64_t depth = element_count(shape) / shape[0];
    const Shape parameters = maybe() ? Shape{} : Shape{shape[0]};
    Floats scales(element_count(parameters));
    for (float& scale : scales)
      scale = std::ldexp(1.0F, -std::ilogb(std::sqrt(depth) * static_cast<double>(reach)) + (maybe() ? 1 : 0));
    return g.op("DequantizeLinear",
                {g.constant(bytes(type, shape, reach)), g.constant(Tensor::of(parameters, scales)),
                 g.constant(bytes(type, parameters, one_of({1, 12})))},
                {{"axis", 0}});
  }

  ValueId convolved(GraphBuilder& g, ValueId x, const Shape& weights, Attributes attributes = {}) {
    return g.op("Conv", {x, byte_weights(g, weights), g.constant(integers(DType::kFloat32, {weights[0]}, -9, 9))},
                std::move(attributes));
  }

  ValueId activated(GraphBuilder& g, ValueId value) {
    const auto activation = one_of<std::string_view>({"", "Relu", "Clip", "LeakyRelu", "Abs"});
    if (activation == "Clip") return g.op("Clip", {value, g.scalar(-20.3F), g.scalar(61)});
    if (activation == "LeakyRelu") return g.op("LeakyRelu", {value}, {{"alpha", 0.25F}});
    return activation.empty() ? value : g.op(activation, {value});
  }

  void expect_same_bytes(GraphBuilder& g, ValueId floats, const Grid& to) {
    g.output(quantized(g, floats, to));
    check(g, inputs_, 0);
  }

  NamedTensors inputs_;
};

TEST_F(ByteActivations, ConvolutionsOfEveryWindowRequantise) {
  for (int i = 0; i < 48; ++i) {
    GraphBuilder g;
    const std::int64_t groups = one_of({1, 1, 1, 2});
    const std::int64_t depth = one_of({1, 3, 4, 8, 12, 17});
    Shape image = {between(1, 2), groups * depth};
    Shape weights = {groups * one_of({3, 16, 24, 33, 64, 80}), depth};
    Ints strides, dilations, pads;
    for (std::int64_t axis = one_of({1, 2, 2, 2, 3}); axis > 0; --axis) {
      image.push_back(between(5, 7));
      weights.push_back(between(1, 3));
      strides.push_back(between(1, 2));
      dilations.push_back(between(1, 2));
      pads.insert(pads.end(), {i % 2 * between(0, 2), i % 2 * between(0, 2)});
    }
    const ValueId conv = convolved(g, input_on(g, image, grid(1)), weights,
                                   {{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}});
    expect_same_bytes(g, activated(g, conv), grid(1));
  }
  EXPECT_TRUE(ran("direct + relu + quantise"));
  EXPECT_TRUE(ran("grouped"));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, WinogradGivesTheSameBytes) {
  for (int i = 0; i < 12; ++i) {
    GraphBuilder g;
    const std::int64_t channels = one_of({64, 96});
    const ValueId x = input_on(g, {between(1, 2), channels, between(9, 12), between(11, 14)}, grid(1));
    const bool adds = i % 3 == 0;
    const Ints pads = adds ? Ints(4, 1) : Ints{between(0, 2), between(0, 2), between(1, 2), between(1, 2)};
    const ValueId conv = convolved(g, x, {adds ? channels : one_of({56, 67, 140}), channels, 3, 3}, {{"pads", pads}});
    expect_same_bytes(g, activated(g, adds ? g.op("Add", {conv, x}) : conv), grid(2));
  }
  // It is slower than one instruction for four bytes.
  EXPECT_EQ(static_cast<bool>(ran("winograd")), std::ranges::any_of(kernels::available_isas(), [](kernels::Isa isa) {
              kernels::set_active_isa(isa);
              return isa != kernels::Isa::kBaseline &&
                     kernels::byte_format_for_any_weights().dot == kernels::ByteDot::kWidened;
            }));
}

TEST_F(ByteActivations, DepthwiseAndSmallGroups) {
  for (int i = 0; i < 36; ++i) {
    GraphBuilder g;
    const std::int64_t size = i % 4 == 0 ? one_of({2, 4}) : 1;
    const std::int64_t groups = i % 6 == 1 ? one_of({150, 196}) : awkward_size() * one_of({2, 4});
    const std::int64_t multiplier = size == 1 && i % 5 == 0 ? 2 : 1;
    const std::int64_t taps = one_of({2, 3, 3, 5});
    const std::int64_t stride = between(1, 2);
    const std::int64_t dilation = one_of({1, 1, 2});
    const Shape image = {1, groups * size, between(9, 11), i % 3 == 1 ? 75 : between(9, 12)};
    const ValueId conv = convolved(g, input_on(g, image, grid(1)), {groups * size * multiplier, size, taps, taps},
                                   {{"group", groups},
                                    {"strides", Ints(2, stride)},
                                    {"dilations", Ints(2, dilation)},
                                    {"pads", Ints{between(0, 2), between(0, 2), between(0, 2), between(0, 2)}}});
    expect_same_bytes(g, activated(g, conv), grid(1));
  }
  EXPECT_TRUE(ran("widened depthwise + quantise"));
  const bool has_byte_products =
      kernels::has_feature(kernels::CpuFeature::kBytePairs) || kernels::has_feature(kernels::CpuFeature::kArmI8mm);
  EXPECT_EQ(static_cast<bool>(ran("3x3 depthwise")), has_byte_products);
  EXPECT_TRUE(ran("small groups"));
}

TEST_F(ByteActivations, LargeDepthwiseSumsStayExact) {
  for (const std::int64_t taps : {16, 25}) {
    GraphBuilder g;
    const ValueId weights = g.constant(integers(DType::kUInt8, {3, 1, taps, taps}, 251, 255));
    g.output(g.op("ConvInteger", {g.fixed_input({1, 3, 26, 26}, DType::kUInt8), weights}, {{"group", 3}}));
    check(g, {{"x0", integers(DType::kUInt8, {1, 3, 26, 26}, 251, 255)}}, 0);
  }
  EXPECT_TRUE(ran("depthwise"));
  EXPECT_TRUE(ran("grouped"));
}

TEST_F(ByteActivations, ResidualsAreAddedInTheEpilogue) {
  for (int i = 0; i < 24; ++i) {
    GraphBuilder g;
    const std::int64_t channels = one_of({5, 24, 64, 83});
    const bool is_depthwise = i % 4 == 3;
    const ValueId x = input_on(g, {1, channels, 5, 11}, grid(1));
    ValueId conv =
        convolved(g, x, {channels, is_depthwise ? 1 : channels, 1, 1}, {{"group", is_depthwise ? channels : 1}});
    if (i % 3 != 0) conv = rounded(g, conv, grid(0.5F));
    expect_same_bytes(g, activated(g, maybe() ? g.op("Add", {conv, x}) : g.op("Add", {x, conv})), grid(2));
  }
  EXPECT_TRUE(ran("direct + residual + quantise"));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, ABiasThatWasQuantisedOnItsOwnIsAddedInTheEpilogue) {
  for (int i = 0; i < 6; ++i) {
    GraphBuilder g;
    const std::int64_t columns = awkward_size() + 1;
    const ValueId x = input_on(g, {2, 5, 24}, grid(1));
    const ValueId product = g.op("MatMul", {x, g.op("Transpose", {byte_weights(g, {columns, 24})})});
    const Grid own = grid(0.25F);
    const ValueId bias = dequantized(g, g.constant(bytes(own.zero_point.type(), {columns})), own);
    expect_same_bytes(g, g.op("Add", {rounded(g, product, grid(0.5F)), bias}), grid(2));
  }
  EXPECT_TRUE(ran("integer matmul + residual + quantise"));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, ProductsLookPastMovementAndTakeInABatchNorm) {
  GraphBuilder g;
  const ValueId turned = g.op("Transpose", {input_on(g, {1, 5, 6, 8}, grid(1))}, {{"perm", Ints{0, 3, 1, 2}}});
  const ValueId conv = convolved(g, g.op("Pad", {turned, g.ints({0, 0, 1, 2, 0, 0, 0, 1})}), {20, 8, 3, 3});
  const auto whole = [&](std::int64_t lowest) { return g.constant(integers(DType::kFloat32, {20}, lowest, 2)); };
  const ValueId ones = g.constant(Tensor::of({20}, Floats(20, 1)));
  const ValueId norm = g.op("BatchNormalization", {conv, whole(1), whole(-2), whole(-2), ones}, {{"epsilon", 0.0F}});
  const std::vector<ValueId> halves =
      g.op_with_outputs(2, "Split", {rounded(g, norm, grid(2))}, {{"axis", 1}, {"num_outputs", 2}});
  g.output(quantized(g, halves[1], grid(4)));
  expect_same_bytes(g, g.op("Gemm", {g.op("Flatten", {halves[0]}), byte_weights(g, {7, 280})}, {{"transB", 1}}),
                    grid(2));
  EXPECT_TRUE(ran("integer conv 3x3 direct + quantise"));
  EXPECT_TRUE(ran("integer matmul"));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, AProductRequantisesBeforeItsPool) {
  GraphBuilder g;
  const ValueId conv = g.op("Relu", {convolved(g, input_on(g, {1, 8, 6, 7}, grid(1)), {20, 8, 1, 1})});
  expect_same_bytes(g, g.op("MaxPool", {conv}, {{"kernel_shape", Ints{2, 2}}}), grid(2));
  EXPECT_TRUE(ran("relu + quantise"));
  EXPECT_TRUE(ran("integer max pool"));
}

TEST_F(ByteActivations, AProductOfFloatsNeverWrapsAround) {
  constexpr std::int64_t kDepth = 70000;
  for (const std::int64_t weight : {100, 127}) {
    forget_kernels();
    GraphBuilder g;
    const ValueId x = g.op("DequantizeLinear", {g.fixed_input({1, kDepth}, DType::kUInt8), g.scalar(1)});
    const Tensor weights = integers(DType::kInt8, {kDepth, 2}, weight, weight);
    g.output(g.op("MatMul", {x, g.op("DequantizeLinear", {g.constant(weights), g.scalar(1)})}));
    check(g, {{"x0", integers(DType::kUInt8, {1, kDepth}, 255, 255)}}, 1e-3);
    EXPECT_EQ(static_cast<bool>(ran("integer matmul")), weight == 100);
  }
}

TEST_F(ByteActivations, WindowsWithNothingInThem) {
  GraphBuilder g;
  const ValueId empty = input_on(g, {1, 8, 0}, grid(1));
  g.output(convolved(g, empty, {8, 1, 4}, {{"group", 8}, {"pads", Ints{3, 3}}}));
  g.output(convolved(g, empty, {5, 8, 4}, {{"pads", Ints{3, 3}}}));
  g.output(g.op("GlobalAveragePool", {empty}));
  const ValueId x = input_on(g, {1, 8, 2}, grid(1));
  const Attributes window = {{"kernel_shape", Ints{2}}, {"dilations", Ints{3}}, {"pads", Ints{1, 1}}};
  g.output(quantized(g, g.op("AveragePool", {x}, window), grid(2)));
  expect_same_bytes(g, g.op("MaxPool", {x}, window), grid(2));
}

TEST_F(ByteActivations, ASumThatOthersReadIsRoundedOnItsOwn) {
  GraphBuilder g;
  const ValueId x = input_on(g, {1, 20, 4, 5}, grid(1));
  const ValueId conv = rounded(g, convolved(g, x, {20, 20, 1, 1}), grid(0.5F));
  g.output(conv);
  expect_same_bytes(g, g.op("Add", {conv, x}), grid(2));
  EXPECT_TRUE(ran("add + quantise"));
}

TEST_F(ByteActivations, AFunctionOfOneByteIsATable) {
  for (int i = 0; i < 8; ++i) {
    GraphBuilder g;
    const std::int64_t channels = one_of({7, 64, 100});
    ValueId x = input_on(g, {2, channels, 3, 5}, grid(1.0F / 16));
    if (i % 2 == 0) x = rounded(g, convolved(g, x, {channels, channels, 1, 1}), grid(1.0F / 16));
    const ValueId gate = rounded(g, g.op("Sigmoid", {x}), grid(1.0F / 128));
    expect_same_bytes(g, g.op("Mul", {x, gate}), grid(1.0F / 32));
  }
  EXPECT_TRUE(ran("quantise + table"));
  EXPECT_FALSE(ran("sigmoid"));
}

TEST_F(ByteActivations, ChainsReadAndWriteBytesInAnyLayout) {
  for (int i = 0; i < 12; ++i) {
    GraphBuilder g;
    const std::int64_t channels = awkward_size();
    const Grid first = grid(0.5F);
    const ValueId turned =
        g.op("Transpose", {byte_input(g, {2, 6, 9, channels}, first.zero_point.type())}, {{"perm", Ints{0, 3, 1, 2}}});
    const ValueId other =
        input_on(g, i % 2 == 0 ? Shape{2, channels, 1, 1} : Shape{2, channels, 6, 9}, grid(1.0F / 64));
    const ValueId product = g.op("Mul", {dequantized(g, turned, first), other});
    g.output(dequantized(g, g.op("Expand", {turned, g.ints({3, 1, 1, 1, 1})}), first));
    expect_same_bytes(g, product, grid(1));
  }
  EXPECT_TRUE(ran("dequantise + mul + quantise"));
}

TEST_F(ByteActivations, Pools) {
  for (int i = 0; i < 30; ++i) {
    GraphBuilder g;
    const Grid given = grid(1);
    const ValueId x =
        input_on(g, {between(1, 2), one_of({3, 16, 33, 70, 130}), between(5, 9), i % 5 == 0 ? 80 : 8}, given);
    Attributes window = {{"kernel_shape", Ints{between(2, 3), 3}},
                         {"strides", Ints{between(1, 2), between(1, 2)}},
                         {"pads", Ints{between(0, 1), between(0, 1), between(0, 1), between(0, 1)}},
                         {"ceil_mode", between(0, 1)}};
    if (i % 3 == 1) window.set("count_include_pad", between(0, 1));
    const ValueId pooled =
        i % 3 == 2 ? g.op("GlobalAveragePool", {x}) : g.op(i % 3 == 0 ? "MaxPool" : "AveragePool", {x}, window);
    // A mean is inexact, and so must not meet a tie.
    expect_same_bytes(g, pooled, i % 6 == 0 ? given : grid(0.6180339F));
  }
  for (const char* kernel : {"integer max pool", "integer average pool", "integer global average"})
    EXPECT_TRUE(ran(kernel));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, MovementLeavesThemBytes) {
  for (int i = 0; i < 12; ++i) {
    GraphBuilder g;
    const Grid given = grid(1);
    const ValueId x = input_on(g, {1, 12, 4, 6}, given);
    const ValueId conv = rounded(g, convolved(g, x, {awkward_size(), 12, 1, 1}), grid(1));
    const Grid joint = grid(2);
    const ValueId joined = rounded(g, g.op("Concat", {conv, x}, {{"axis", 1}}), joint);
    const ValueId scales = g.constant(Tensor::of<float>({4}, {1, 1, 2, i % 2 == 0 ? 2 : 1.5F}));
    const ValueId resized = rounded(g, g.op("Resize", {joined, ValueId::kNone, scales}), joint);
    const ValueId padded = rounded(g, g.op("Pad", {resized, g.ints({0, 0, 1, 0, 0, 0, 0, 2})}), joint);
    expect_same_bytes(g, g.op("Transpose", {padded}), maybe() ? joint : given);
  }
  EXPECT_TRUE(ran("resize bytes"));
  EXPECT_FALSE(ran("dequantise"));
}

TEST_F(ByteActivations, ProductsOfTwoActivationsAreExact) {
  for (int i = 0; i < 36; ++i) {
    GraphBuilder g;
    const std::int64_t depth = i == 0 ? 3001 : i == 1 ? 0 : awkward_size();
    const std::int64_t columns = awkward_size();
    const DType left = byte_type();
    const DType right = byte_type();
    const Shape batch = one_of<Shape>({{}, {3}, {2, 1}});
    Shape a_shape = one_of<Shape>({{}, {awkward_size()}, {2, 3, awkward_size()}});
    a_shape.push_back(depth);
    const bool is_turned = maybe();
    Shape b_shape = batch;
    b_shape.insert(b_shape.end(), {is_turned ? columns : depth, is_turned ? depth : columns});
    const ValueId a = byte_input(g, a_shape, left);
    ValueId b = byte_input(g, b_shape, right);
    Ints axes = {0, 1, 2, 3};
    axes.resize(b_shape.size());
    std::swap(axes[axes.size() - 2], axes.back());
    if (is_turned) b = g.op("Transpose", {b}, {{"perm", axes}});
    const ValueId a_zero = byte_input(g, {}, left);
    const bool is_per_column = i % 4 == 3;
    const ValueId b_zero = byte_input(g, is_per_column ? Shape{columns} : Shape{}, right);
    g.output(g.op("MatMulInteger", {a, b, a_zero, b_zero}));
    if (depth < 100 && !is_per_column) {
      g.output(g.op("QLinearMatMul", {a, g.scalar(0.5F), a_zero, b, g.scalar(0.125F), b_zero, g.scalar(32),
                                      g.constant(bytes(byte_type(), {}))}));
    }
    check(g, inputs_, 0);
  }
  EXPECT_TRUE(ran("matmul of activations"));
}

TEST_F(ByteActivations, WhatIsNotFiniteIsQuantisedAsTheReferenceDoes) {
  GraphBuilder g;
  const ValueId bias = g.constant(Tensor::of<float>({4}, {NAN, INFINITY, -INFINITY, 3e38F}));
  const ValueId conv = g.op("Conv", {input_on(g, {1, 8, 3, 3}, grid(1)), byte_weights(g, {4, 8, 1, 1}), bias});
  expect_same_bytes(g, conv, grid(0.5F));
}

}  // namespace
}  // namespace tindra::testing
