#include "ops/nn/window.hpp"
#include "support/op_harness.hpp"

namespace tindra::testing {
namespace {

TEST(Shapes, WindowsKeepSymbols) {
  InferredGraph g;
  const ValueId x = g.input({"n", 4, "h", "w"});
  const ValueId w = g.weights({6, 4, 3, 3});
  EXPECT_EQ(g.shape(g.op("Conv", {x, w}, {{"pads", Ints{1, 1, 1, 1}}})), "[n, 6, h, w]");
  EXPECT_EQ(g.shape(g.op("Conv", {x, w}, {{"auto_pad", "SAME_LOWER"}, {"dilations", Ints{2, 3}}})), "[n, 6, h, w]");
  EXPECT_EQ(g.shape(g.op("ConvTranspose", {x, g.weights({4, 3, 2, 2})}, {{"strides", Ints{2, 2}}, {"group", 2}})),
            "[n, 6, 2*h, 2*w]");
  EXPECT_EQ(g.shape(g.op("GlobalMaxPool", {x})), "[n, 4, 1, 1]");
}

// The definition: windows start inside the input or its leading padding, and only the last may overhang.
TEST(Shapes, CeilModeCountsTheWindows) {
  for (std::int64_t code = 0; code < 8 * 4 * 4 * 4 * 4; ++code) {
    const std::int64_t size = 4 + code % 8, kernel = 1 + code / 8 % 4, stride = 1 + code / 32 % 4;
    const std::int64_t before = code / 128 % 4 % kernel, after = code / 512 % kernel;
    std::int64_t count = 1;
    while ((count - 1) * stride + kernel < before + size + after && count * stride < before + size) ++count;
    const Attributes attributes{
        {"kernel_shape", Ints{kernel}}, {"strides", Ints{stride}}, {"pads", Ints{before, after}}, {"ceil_mode", 1}};
    ASSERT_EQ(fixed_window(WindowKind::kPool, attributes, {1, 1, size})[0].output, count) << code;
  }
}

TEST(Shapes, ProductsAndRecurrentLayers) {
  InferredGraph g;
  const ValueId x = g.input({"t", "n", 4});
  EXPECT_EQ(g.shape(g.op("MatMul", {x, g.weights({4})})), "[t, n]");
  EXPECT_EQ(g.shape(g.op("MatMul", {x, g.weights({2, 1, 4, 5})})), "[2, t, n, 5]");
  EXPECT_EQ(g.shape(g.op("Einsum", {x, x}, {{"equation", "...i,...j->j..."}})), "[4, t, n]");
  EXPECT_EQ(g.shape(g.op("GRU", {x, g.weights({2, 9, 4}), g.weights({2, 9, 3})}, {{"direction", "bidirectional"}})),
            "[t, 2, n, 3]");
}

TEST(Shapes, ResizeGivesWhatItCan) {
  InferredGraph g;
  const ValueId x = g.input({"n", "h", 10});
  const auto scaled = [&](ValueId scales) { return g.shape(g.op("Resize", {x, ValueId::kNone, scales})); };
  EXPECT_EQ(scaled(g.constant(floats({1, 3, 0.7F}))), "[n, 3*h, 7]");
  EXPECT_EQ(scaled(g.constant(floats({1, 0.7F, 1}))), "[n, ?, 10]");
  EXPECT_EQ(scaled(g.input({3})), "[?, ?, ?]");
  const ValueId sizes = g.list({g.size(x, 0), g.ints({5}), g.size(x, 1)});
  EXPECT_EQ(g.shape(g.op("Resize", {x, ValueId::kNone, ValueId::kNone, sizes})), "[n, 5, h]");
}

TEST(Shapes, FlopsCountAMultiplyAndAnAddForEachTerm) {
  InferredGraph g;
  const auto flops = [&](ValueId value) {
    const TensorInfo output = g.info(value);
    const Node& node = *g.graph().producer(value);
    return to_string(count_flops(node, input_infos(g.graph(), node), {&output, 1}));
  };
  const ValueId image = g.input({"n", 4, 5});
  const ValueId matrix = g.input({3, "n"});
  EXPECT_EQ(flops(g.op("Conv", {image, g.weights({6, 2, 3})}, {{"group", 2}})), "216*n");
  EXPECT_EQ(flops(g.op("ConvTranspose", {image, g.weights({4, 2, 3})})), "240*n");
  EXPECT_EQ(flops(g.op("Gemm", {matrix, g.weights({3, 7})}, {{"transA", 1}})), "42*n");
  EXPECT_EQ(flops(g.op("Einsum", {matrix, g.weights({3, 7})}, {{"equation", "ki,kj"}})), "42*n");
}

}  // namespace
}  // namespace tindra::testing
