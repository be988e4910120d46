#include "support/op_harness.hpp"

namespace tindra::testing {
namespace {

Tensor line(const Floats& values) { return Tensor::of({1, 1, std::ssize(values)}, values); }

TEST(Values, AMaximumOverANanIsNan) {
  const Tensor x = line({1, kNan, 3, 2});
  const std::vector<Tensor> pooled = run_outputs(2, 27, "MaxPool", {x}, {{"kernel_shape", Ints{2}}});
  EXPECT_TRUE(is_close(pooled[0], line({kNan, kNan, 3})));
  EXPECT_EQ(to_int64s(pooled[1]), (Ints{1, 1, 2}));
  EXPECT_TRUE(is_close(run("GlobalMaxPool", {x}), line({kNan})));
  EXPECT_TRUE(is_close(run("Hardmax", {x}), line({0, 1, 0, 0})));
}

TEST(Values, ResizeKeepsInfinitiesLocalAndCopiesAnyType) {
  const Attributes linear{{"mode", "linear"}, {"coordinate_transformation_mode", "asymmetric"}};
  EXPECT_TRUE(is_close(run("Resize", {floats({0, 2, kInfinity}), {}, floats({2})}, linear),
                       floats({0, 1, 2, kInfinity, kInfinity, kInfinity})));
  EXPECT_EQ(to_int64s(run("Resize", {ints({kHighest - 1}), {}, floats({2})})), (Ints{kHighest - 1, kHighest - 1}));
  EXPECT_EQ(run("Resize", {texts({"a", "b"}), {}, floats({2})}).values<std::string>()[2], "b");
}

TEST(Values, IntegerProductsAreExact) {
  constexpr std::int64_t kBig = (std::int64_t{1} << 53) + 1;
  const Tensor a = Tensor::of<std::int64_t>({1, 2}, {kBig, 1});
  const Tensor b = Tensor::of<std::int64_t>({2, 1}, {3, -1});
  EXPECT_EQ(to_int64s(run("MatMul", {a, b})), Ints{3 * kBig - 1});
  EXPECT_EQ(to_int64s(run("Gemm", {a, b, ints({1})}, {{"alpha", 2.0F}})), Ints{6 * kBig - 1});
  EXPECT_EQ(to_int64s(run("Einsum", {a}, {{"equation", "ij->"}})), Ints{kBig + 1});
}

TEST(Values, EmptyTensors) {
  EXPECT_TRUE(is_close(run("MatMul", {zeros({2, 0}), zeros({0, 3})}), zeros({2, 3})));
  EXPECT_TRUE(is_close(run("Conv", {zeros({1, 0, 2}), zeros({1, 0, 1}), floats({7})}), line({7, 7})));
  const Shape vast{std::int64_t{1} << 60, 0};
  EXPECT_EQ(run("Softmax", {zeros(vast)}).shape(), vast);
  EXPECT_EQ(to_doubles(run("GlobalMaxPool", {zeros({1, 1, vast[0], 0})}))[0], -kInfinity);
}

TEST(Values, GridSampleAtCoordinatesThatAreNotFinite) {
  const Tensor grid = line({kNan, kInfinity, -1e30F}).reshaped({1, 3, 1});
  EXPECT_TRUE(is_close(run("GridSample", {line({1, 2}), grid}), line({kNan, 0, 0})));
  EXPECT_TRUE(is_close(run("GridSample", {line({1, 2}), grid}, {{"padding_mode", "border"}}), line({kNan, 2, 1})));
}

TEST(OldOpsets, BatchNormalizationWithStatisticsForEachElement) {
  const Tensor ones = floats({1, 1}).reshaped({1, 2});
  const Tensor mean = floats({1, 5}).reshaped({1, 2});
  const Tensor y =
      run_in(7, "BatchNormalization", {line({3, 4}), ones, ones, mean, ones}, {{"spatial", 0}, {"epsilon", 0.0F}});
  EXPECT_TRUE(is_close(y, line({3, 0})));
}

TEST(OldOpsets, GroupNormalizationScalesGroupsBeforeOpset21) {
  const Tensor x = floats({0, 2}).reshaped({1, 2, 1});
  const Attributes attributes{{"num_groups", 1}, {"epsilon", 0.0F}};
  EXPECT_EQ(to_int64s(run_in(18, "GroupNormalization", {x, floats({3}), floats({1})}, attributes)), (Ints{-2, 4}));
  EXPECT_EQ(to_int64s(run_in(21, "GroupNormalization", {x, floats({3, 5}), floats({1, 1})}, attributes)),
            (Ints{-2, 6}));
}

TEST(OldOpsets, FirstFormsOfUpsampleAndLpPool) {
  const Attributes doubled{{"height_scale", 1.0F}, {"width_scale", 2.0F}, {"mode", "bilinear"}};
  EXPECT_EQ(to_int64s(run_in(1, "Upsample", {floats({0, 2}).reshaped({1, 1, 1, 2})}, doubled)), (Ints{0, 1, 2, 2}));
  EXPECT_TRUE(is_close(run_in(1, "GlobalLpPool", {line({4, -9})}, {{"p", 0.5F}}), line({25})));
}

}  // namespace
}  // namespace tindra::testing
