#include "tools/difference.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace tindra {
namespace {

template <class T>
Tensor row_of(const std::vector<T>& values) {
  return Tensor::of<T>({std::ssize(values)}, values);
}

TEST(Difference, FindsTheWorstElements) {
  const Difference difference =
      measure_difference(Tensor::of<float>({2, 2}, {0.5, 2, 13, 0}), Tensor::of<double>({2, 2}, {0, 1, 10, 0}));
  EXPECT_EQ(difference.unequal, 3);
  EXPECT_EQ(difference.absolute.error, 3);
  EXPECT_EQ(difference.absolute.position, (Shape{1, 0}));
  EXPECT_EQ(difference.absolute.actual, 13);
  EXPECT_EQ(difference.relative.error, 1);
  EXPECT_EQ(difference.relative.position, (Shape{0, 1}));
  EXPECT_NEAR(difference.relative_l2, std::sqrt(10.25 / 101), 1e-15);
  EXPECT_NEAR(difference.cosine, 132 / std::sqrt(173.25 * 101), 1e-15);
  EXPECT_TRUE(difference.is_within(0.32));
  EXPECT_FALSE(difference.is_within(0.31));
}

TEST(Difference, ReachesTheLastElementOfALongTensor) {
  Tensor actual = Tensor::zeros(DType::kFloat32, {3, 701});
  actual.mutable_data<float>()[actual.size() - 1] = 1;
  const Difference difference = measure_difference(actual, Tensor::zeros(DType::kFloat32, {3, 701}));
  EXPECT_EQ(difference.absolute.position, (Shape{2, 700}));
  EXPECT_EQ(difference.cosine, 0);
  EXPECT_FALSE(difference.is_within(1e30));
}

TEST(Difference, CountsNonFiniteElementsApart) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float inf = std::numeric_limits<float>::infinity();
  const Tensor actual = row_of<float>({nan, nan, inf, inf, inf, 1});
  const Difference difference = measure_difference(actual, row_of<float>({nan, inf, inf, -inf, 1, 1}));
  EXPECT_EQ(difference.nan_mismatches, 1);
  EXPECT_EQ(difference.infinity_mismatches, 2);
  EXPECT_EQ(difference.finite, 1);
  EXPECT_EQ(difference.relative_l2, 0);
  EXPECT_FALSE(difference.is_within(1));
  EXPECT_EQ(to_string(measure_difference(actual, actual)), "identical");
}

TEST(Difference, HugeAndTinyValuesNeitherOverflowNorVanish) {
  for (const double scale : {1e300, 1e-300}) {
    const Tensor expected = row_of<double>({3 * scale, 4 * scale});
    EXPECT_NEAR(measure_difference(row_of<double>({3 * scale, 5 * scale}), expected).relative_l2, 0.2, 1e-15);
  }
}

TEST(Difference, IntegersAndStringsMustBeEqual) {
  const std::int64_t large = std::int64_t{1} << 60;
  EXPECT_FALSE(measure_difference(row_of<std::int64_t>({large + 1}), row_of<std::int64_t>({large})).is_within(1));
  EXPECT_TRUE(measure_difference(row_of<std::int32_t>({-5}), row_of<std::int64_t>({-5})).is_within(0));
  EXPECT_FALSE(measure_difference(row_of<std::string>({"a", "b"}), row_of<std::string>({"a", "c"})).is_within(1));
}

TEST(Difference, SaysWhyTensorsCannotBeCompared) {
  const Tensor pair = row_of<float>({1, 2});
  EXPECT_EQ(measure_difference(pair.reshaped({2, 1}), pair).mismatch, "shape [2, 1], expected [2]");
  EXPECT_EQ(measure_difference(row_of<std::string>({"1", "2"}), pair).mismatch, "type string, expected float32");
  EXPECT_FALSE(measure_difference(pair.reshaped({2, 1}), pair).is_within(1));
}

TEST(Difference, LooksInsideSequences) {
  const Tensor pair = row_of<float>({1, 2});
  const Tensor expected = row_of<Tensor>({pair, pair});
  EXPECT_EQ(measure_difference(row_of<Tensor>({pair, row_of<float>({0, 2})}), expected).absolute.position,
            (Shape{1, 0}));
  EXPECT_EQ(measure_difference(row_of<Tensor>({pair, row_of<float>({1})}), expected).mismatch,
            "item 1: shape [1], expected [2]");
}

}  // namespace
}  // namespace tindra
