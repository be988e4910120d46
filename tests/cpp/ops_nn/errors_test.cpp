#include "support/op_harness.hpp"

namespace tindra::testing {
namespace {

::testing::AssertionResult rejects(std::string_view text, std::string_view name, const std::vector<Tensor>& inputs,
                                   const Attributes& attributes = {}) {
  return fails_with([&] { run(name, inputs, attributes); }, text);
}

TEST(Errors, Windows) {
  const Tensor x = zeros({1, 4, 5});
  const Tensor w = zeros({6, 4, 3});
  EXPECT_TRUE(rejects("'strides' must lie between 1", "Conv", {x, w}, {{"strides", Ints{0}}}));
  EXPECT_TRUE(rejects("'pads' must lie between 0", "Conv", {x, w}, {{"pads", Ints{kHighest, kHighest}}}));
  EXPECT_TRUE(rejects("'pads' must have 2 values", "Conv", {x, w}, {{"pads", Ints{1}}}));
  EXPECT_TRUE(rejects("window of 7 is larger than the padded input of 5", "Conv", {x, w}, {{"dilations", Ints{3}}}));
  EXPECT_TRUE(rejects("4 input channels do not divide by 3", "Conv", {x, w}, {{"group", 3}}));
  EXPECT_TRUE(rejects("6 output channels do not divide by 4", "Conv", {x, zeros({6, 1, 3})}, {{"group", 4}}));
  EXPECT_TRUE(rejects("'kernel_shape' and the size", "Conv", {x, w}, {{"kernel_shape", Ints{2}}}));
  EXPECT_TRUE(rejects("a kernel cannot have the shape [0]", "Conv", {x, zeros({6, 4, 0})}));
  EXPECT_TRUE(rejects("must have the shape [6]", "Conv", {x, w, zeros({4})}));
  EXPECT_TRUE(rejects("must have one type", "Conv", {x, convert(w, DType::kFloat16)}));
  EXPECT_TRUE(rejects("overflow", "ConvTranspose", {zeros({0, 6, kHighest / 8}), w}, {{"strides", Ints{16}}}));
  EXPECT_TRUE(rejects("wholly in the padding", "MaxPool", {x}, {{"kernel_shape", Ints{2}}, {"pads", Ints{2, 0}}}));
}

TEST(Errors, ShapesAndAttributes) {
  const Tensor x = zeros({2, 3});
  EXPECT_TRUE(rejects("inner sizes", "MatMul", {x, x}));
  EXPECT_TRUE(rejects("does not broadcast to [2, 2]", "Gemm", {x, x, zeros({3})}, {{"transB", 1}}));
  EXPECT_TRUE(rejects("axis 2 is out of range", "Softmax", {x}, {{"axis", 2}}));
  EXPECT_TRUE(rejects("does not broadcast", "LayerNormalization", {x, zeros({2})}));
  EXPECT_TRUE(rejects("exactly one of scales and sizes", "Resize", {x}));
  EXPECT_TRUE(rejects("a scale must be positive", "Resize", {x, {}, floats({1, kNan})}));
  EXPECT_TRUE(rejects("cannot grow", "Resize", {zeros({0}), {}, {}, ints({2})}));
  EXPECT_TRUE(rejects("'mode' must be one of", "Resize", {x, {}, floats({1, 2})}, {{"mode", "area"}}));
  EXPECT_TRUE(rejects("axes of a diagonal", "Einsum", {x}, {{"equation", "ii"}}));
  EXPECT_TRUE(rejects("is in no input", "Einsum", {x}, {{"equation", "ij->k"}}));
  EXPECT_TRUE(rejects("must have the shape [3]", "QuantizeLinear", {x, floats({1, 2})}));
  EXPECT_TRUE(rejects("not UTF-8", "StringNormalizer", {texts({"\xC3"})}, {{"case_change_action", "UPPER"}}));
}

TEST(Errors, IndicesFromData) {
  const Tensor image = zeros({1, 1, 2, 2});
  const Tensor one = zeros({1, 1, 1});
  for (const std::int64_t index : Ints{-1, 2, kLowest, kHighest}) {
    const Tensor indices = ints({index});
    EXPECT_TRUE(rejects("out of range", "MaxUnpool", {one, indices.reshaped({1, 1, 1})}, {{"kernel_shape", Ints{2}}}));
    EXPECT_TRUE(rejects("the batch holds 1", "RoiAlign", {image, zeros({1, 4}), indices}));
    EXPECT_TRUE(rejects("not one of the 2 classes", "NegativeLogLikelihoodLoss", {zeros({1, 2}), indices}));
    EXPECT_TRUE(rejects("outside the caches", "RotaryEmbedding", {image, zeros({2, 1}), zeros({2, 1}), indices}));
  }
  EXPECT_TRUE(rejects("above the limit", "RoiAlign", {image, floats({0, 0, 1e30F, 1}).reshaped({1, 4}), ints({0})}));
  EXPECT_TRUE(rejects("a sequence length is 2", "RNN", {one, one, one, {}, Tensor::of<std::int32_t>({1}, {2})}));
  EXPECT_TRUE(rejects("outside a sequence of 1", "SequenceAt", {run("SequenceConstruct", {one}), ints({1})}));
}

}  // namespace
}  // namespace tindra::testing
