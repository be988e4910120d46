#include <cmath>
#include <cstring>

#include "cpu/kernel_check.hpp"
#include "kernels/simd/byte_grids.hpp"
#include "tensor/convert.hpp"

namespace tindra::testing {
namespace {

class LowPrecision : public KernelTest {
 protected:
  DType byte_type() { return maybe() ? DType::kInt8 : DType::kUInt8; }

  Tensor random_bytes(DType type, Shape shape) {
    Tensor tensor(type, std::move(shape));
    std::generate_n(static_cast<std::uint8_t*>(tensor.mutable_raw()), tensor.size(),
                    [&] { return static_cast<std::uint8_t>(random_()); });
    return tensor;
  }

  // Zero, as symmetric quantisation has it, or anything.
  Tensor zero_points(DType type, const Shape& shape) {
    return maybe() ? Tensor::zeros(type, shape) : random_bytes(type, shape);
  }
};

TEST_F(LowPrecision, IntegerProductsAreExact) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    const DType a = byte_type();
    const DType b = byte_type();
    const bool convolves = i % 2 == 0;
    const std::int64_t groups = convolves ? one_of({1, 1, 2}) : 1;
    const std::int64_t depth = i == 1 ? 20001 : awkward_size() + 8;
    const std::int64_t columns = groups * awkward_size();
    const Shape shape = convolves ? Shape{2, groups * depth, 5, 6} : Shape{awkward_size(), depth};
    const std::vector<ValueId> operands = {
        g.fixed_input(shape, a),
        g.constant(random_bytes(b, convolves ? Shape{columns, depth, 3, 2} : Shape{depth, columns})),
        g.constant(zero_points(a, {})), g.constant(zero_points(b, maybe() ? Shape{} : Shape{columns}))};
    g.output(convolves ? g.op("ConvInteger", operands,
                              {{"group", groups}, {"pads", Ints{1, 0, 1, 1}}, {"strides", Ints{1, between(1, 2)}}})
                       : g.op("MatMulInteger", operands));
    check(g, {{"x0", random_bytes(a, shape)}}, 0);
  }
  EXPECT_TRUE(ran("integer conv"));
  EXPECT_TRUE(ran("integer matmul"));
}

// Two such products overflow the 16 bits in which x86's older byte instruction adds them.
TEST_F(LowPrecision, IntegerProductsNeverSaturate) {
  for (const int weight : {127, -128}) {
    GraphBuilder g;
    Tensor x(DType::kUInt8, {9, 64});
    Tensor weights(DType::kInt8, {64, 17});
    std::memset(x.mutable_raw(), 255, x.byte_size());
    std::memset(weights.mutable_raw(), weight, weights.byte_size());
    g.output(g.op("MatMulInteger", {g.fixed_input(x.shape(), DType::kUInt8), g.constant(weights)}));
    check(g, {{"x0", x}}, 0);
  }
  EXPECT_TRUE(ran("integer matmul"));
}

TEST_F(LowPrecision, ProductsBetweenQuantizeAndDequantize) {
  for (int i = 0; i < 30; ++i) {
    GraphBuilder g;
    const bool convolves = i % 3 != 0;
    const std::int64_t depth = awkward_size() + 1;
    const std::int64_t columns = i % 3 == 2 ? depth : awkward_size();
    const std::int64_t groups = i % 3 == 2 ? depth : 1;
    const ValueId scale = g.scalar(0.011F);
    const ValueId zero = g.constant(random_bytes(byte_type(), {}));
    const ValueId x = g.fixed_input(convolves ? Shape{1, depth, 7, 6} : Shape{awkward_size(), depth});
    const ValueId rounded = g.op("DequantizeLinear", {g.op("QuantizeLinear", {x, scale, zero}), scale, zero});
    const Tensor bytes =
        random_bytes(DType::kInt8, convolves ? Shape{columns, depth / groups, 3, 3} : Shape{columns, depth});
    const ValueId weights =
        g.op("DequantizeLinear", {g.constant(bytes), g.weights({columns}, 0.001F, 0.01F)}, {{"axis", 0}});
    const std::vector<ValueId> operands = {rounded, weights, g.weights({columns})};
    check(g, with_epilogue(g, convolves ? g.op("Conv", operands, {{"pads", Ints(4, 1)}, {"group", groups}})
                                        : g.op("Gemm", operands, {{"transB", 1}})));
  }
  EXPECT_TRUE(ran("integer conv"));
  EXPECT_TRUE(ran("depthwise"));
}

TEST_F(LowPrecision, DynamicQuantization) {
  for (int i = 0; i < 12; ++i) {
    GraphBuilder g;
    const std::int64_t depth = awkward_size();
    const std::int64_t columns = awkward_size();
    const std::vector<ValueId> x =
        g.op_with_outputs(3, "DynamicQuantizeLinear", {g.fixed_input({2, awkward_size(), depth})});
    const ValueId sums = g.op("MatMulInteger", {x[0], g.constant(random_bytes(DType::kInt8, {depth, columns})), x[2]});
    const ValueId scale = g.op("Mul", {x[1], g.weights({columns}, 0.001F, 0.01F)});
    check(g, with_epilogue(g, g.op("Mul", {g.op("Cast", {sums}, {{"to", 1}}), scale})));
  }
  EXPECT_TRUE(ran("range + quantise"));
  EXPECT_FALSE(ran("cast"));
}

TEST_F(LowPrecision, QuantizingRoundsToEvenAndSaturates) {
  for (const DType type : {DType::kInt8, DType::kUInt8}) {
    GraphBuilder g;
    const ValueId x = g.fixed_input({9});
    const ValueId zero = g.constant(convert(Tensor::of<float>({}, {3}), type));
    const ValueId quantized = g.op("QuantizeLinear", {x, g.scalar(2), zero});
    g.output(quantized);
    g.output(g.op("DequantizeLinear", {quantized, g.scalar(2), zero}));
    check(g, {{"x0", Tensor::of<float>({9}, {1, 3, 5, -1, -3, 1e9F, -1e9F, INFINITY, NAN})}}, 0);
  }
}

// AVX-512 divides by way of a reciprocal, which must not move any value across the middle of two steps.
TEST_F(LowPrecision, QuantizingIsExactBesideEveryTie) {
  for (const kernels::Isa isa : kernels::available_isas()) {
    kernels::set_active_isa(isa);
    for (int i = 0; i < 200; ++i) {
      const float mantissa = i == 0 ? std::nextafter(2.0F, 0.0F) : std::uniform_real_distribution<float>(1, 2)(random_);
      const float scale = std::ldexp(mantissa, static_cast<int>(between(-70, 70)));
      Floats values;
      for (int step = -130; step < 130; ++step) {
        const float tie = (static_cast<float>(step) + 0.5F) * scale;
        values.insert(values.end(), {std::nextafter(tie, -INFINITY), tie, std::nextafter(tie, INFINITY)});
      }
      std::vector<std::uint8_t> bytes(values.size());
      kernels::quantize_rows({values.data()}, {kernels::ByteGrid::Kind::kUnsigned, scale, 127}, {bytes.data()}, 1,
                             std::ssize(values));
      for (std::size_t at = 0; at < values.size(); ++at)
        ASSERT_EQ(bytes[at], std::clamp(std::nearbyint(values[at] / scale) + 127, 0.0F, 255.0F)) << scale;
    }
  }
}

TEST_F(LowPrecision, Float16ComputesOnTheFloatKernels) {
  GraphBuilder g;
  const auto halves = [&](Shape shape) {
    return g.constant(convert(random_floats(random_, std::move(shape)), DType::kFloat16));
  };
  const ValueId features =
      g.op("Relu", {g.op("Conv", {g.fixed_input({1, 5, 9, 9}, DType::kFloat16), halves({6, 5, 3, 3})})});
  check(g, g.op("LayerNormalization", {g.op("MatMul", {features, halves({7, 19})}), halves({19})}), 5e-3);
  EXPECT_TRUE(ran("direct + relu"));
}

}  // namespace
}  // namespace tindra::testing
