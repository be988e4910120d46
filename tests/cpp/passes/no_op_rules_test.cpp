// The rules that remove nodes or merge those that only move data.

#include "passes/checks.hpp"

namespace tindra::testing {
namespace {

class NoOps : public ::testing::Test {
 protected:
  void expect_removed(ValueId y, std::string_view rule) {
    const Simplified result = simplified(g, y);
    EXPECT_EQ(result.operators(), Names{}) << rule;
    EXPECT_GT(result.fired(rule), 0) << rule;
  }
  void expect_left(ValueId y, const Names& operators) { EXPECT_EQ(simplified(g, y).operators(), operators); }
  ValueId cast(ValueId value, DType type) { return g.op("Cast", {value}, cast_to(type)); }
  ValueId slice(std::int64_t start, std::int64_t end, std::int64_t step) {
    return g.op("Slice", {x, g.ints({start}), g.ints({end}), g.ints({0}), g.ints({step})});
  }

  GraphBuilder g;
  ValueId x = g.input({"n", 4, 4});
};

TEST_F(NoOps, IdentityAndDropout) {
  expect_removed(g.op("Identity", {x}), "remove-identity");
  const std::vector<ValueId> dropped = g.op_with_outputs(2, "Dropout", {x, g.scalar(0.5F)});
  expect_removed(dropped[0], "remove-dropout");
  expect_left(g.op("Where", {dropped[1], dropped[0], x}), {"Dropout", "Where"});
  expect_left(g.op("Dropout", {x, g.scalar(0), g.constant(Tensor::of<bool>({}, {true}))}), {"Dropout"});
}

TEST_F(NoOps, Casts) {
  expect_removed(cast(x, DType::kFloat32), "remove-cast");
  expect_removed(cast(cast(x, DType::kFloat64), DType::kFloat32), "merge-casts");
  expect_left(cast(cast(x, DType::kFloat64), DType::kFloat16), {"Cast"});
  expect_left(cast(cast(x, DType::kFloat16), DType::kFloat32), {"Cast", "Cast"});
  expect_left(cast(cast(x, DType::kInt64), DType::kBool), {"Cast", "Cast"});
  const ValueId whole = g.input({4}, DType::kInt32);
  expect_removed(cast(cast(whole, DType::kFloat64), DType::kInt32), "merge-casts");
  expect_left(cast(cast(whole, DType::kFloat32), DType::kInt32), {"Cast", "Cast"});
  expect_left(cast(cast(whole, DType::kUInt64), DType::kFloat32), {"Cast", "Cast"});
  expect_left(cast(cast(whole, DType::kFloat64), DType::kInt8), {"Cast", "Cast"});
  expect_left(cast(cast(g.input({4}, DType::kBFloat16), DType::kFloat16), DType::kBFloat16), {"Cast", "Cast"});
}

TEST_F(NoOps, SliceAndPad) {
  expect_removed(slice(0, INT64_MAX, 1), "remove-slice");
  expect_left(slice(0, 1000, 1), {"Slice"});
  expect_left(slice(-1, INT64_MIN, -1), {"Slice"});
  expect_removed(g.op("Pad", {x, g.ints({0, 0, 0, 0, 0, 0})}), "remove-pad");
  expect_left(g.op("Pad", {x, g.ints({0, 0, 1, 0, 0, -1})}), {"Pad"});
}

TEST_F(NoOps, SameShape) {
  expect_removed(g.op("Reshape", {x, g.ints({0, 4, -1})}), "remove-reshape");
  expect_removed(g.op("Expand", {x, g.ints({4, 1})}), "remove-reshape");
  expect_left(g.op("Expand", {x, g.ints({3, 4, 4})}), {"Expand"});
  expect_removed(g.op("Transpose", {x}, {{"perm", Ints{0, 1, 2}}}), "remove-transpose");
  expect_left(g.op("Transpose", {x}, {{"perm", Ints{0, 2, 1}}}), {"Transpose"});
  expect_removed(concat(g, {x}), "remove-single-operand");
  expect_left(g.op("Sum", {x, x}), {"Sum"});
}

TEST_F(NoOps, NeutralOperands) {
  expect_removed(g.op("Mul", {g.weights({4}, 1, 1), x}), "remove-neutral-operand");
  expect_removed(g.op("Sub", {x, g.scalar(0)}), "remove-neutral-operand");
  expect_left(g.op("Sub", {g.scalar(0), x}), {"Sub"});
  expect_left(g.op("Mul", {x, g.constant(Tensor::of<float>({4}, {1, 1, 1, 2}))}), {"Mul"});
  expect_left(g.op("Mul", {x, g.weights({3, 1, 1}, 1, 1)}), {"Mul"});
  expect_left(g.op("Add", {x, g.weights({1, 1, 1, 1}, 0, 0)}), {"Add"});
}

TEST_F(NoOps, TransposeChains) {
  const auto turn = [&](ValueId value, Ints perm) { return g.op("Transpose", {value}, {{"perm", std::move(perm)}}); };
  expect_removed(turn(turn(x, {1, 2, 0}), {2, 0, 1}), "merge-transposes");
  expect_left(turn(turn(x, {1, 2, 0}), {0, 2, 1}), {"Transpose"});
}

TEST_F(NoOps, ReshapeChains) {
  const ValueId flat = g.op("Flatten", {g.op("Unsqueeze", {x, g.ints({1})})});
  expect_left(flat, {"Reshape"});
  expect_removed(g.op("Reshape", {flat, g.ints({0, 4, 4})}), "merge-reshapes");
  // The zero copies an axis of the value between, which x does not have.
  expect_left(g.op("Reshape", {g.op("Reshape", {x, g.ints({-1, 2})}), g.ints({0, 1, 2})}), {"Reshape"});
}

TEST(ReshapeTargets, BecomeConstantWhereThatIsProvablyTheSame) {
  GraphBuilder g;
  const ValueId x = g.input({"n", "h", 6});
  const ValueId n = size_of_axis(g, x, 0);
  const ValueId h = size_of_axis(g, x, 1);
  const auto reshape = [&](std::vector<ValueId> sizes) { return g.op("Reshape", {x, concat(g, std::move(sizes))}); };
  EXPECT_EQ(simplified(g, reshape({n, h, g.ints({2, 3})})).operators(), Names{"Reshape"});
  EXPECT_EQ(simplified(g, reshape({g.op("Mul", {n, h}), g.ints({6})})).operators(), Names{"Reshape"});
  EXPECT_EQ(simplified(g, reshape({h, n, g.ints({6})})).fired("constant-reshape-target"), 0);
  // [0, -1] would fail on an empty batch.
  EXPECT_EQ(simplified(g, reshape({n, g.op("Mul", {h, g.ints({6})})})).fired("constant-reshape-target"), 0);
}

TEST(ReshapeTargets, TheRuntimeMergesChainsOfAnyDynamicShape) {
  GraphBuilder g(13);
  const ValueId x = g.input({"n", "h", 6});
  const ValueId target = concat(g, {size_of_axis(g, x, 1), g.ints({6}), size_of_axis(g, x, 0)});
  const ValueId y = g.op("Reshape", {g.op("Flatten", {x}), target});
  EXPECT_EQ(simplified(g, y).fired("merge-reshapes"), 0);
  EXPECT_EQ(simplified(g, y, Target::kRuntime).operators(), (Names{"ShapeExpression", "Reshape"}));
}

}  // namespace
}  // namespace tindra::testing
