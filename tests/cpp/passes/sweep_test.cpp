#include <algorithm>
#include <cstring>

#include "ops/registry.hpp"
#include "passes/checks.hpp"
#include "runtime/run/reference_run.hpp"
#include "support/assertions.hpp"

namespace tindra::testing {
namespace {

// A subgraph that applies `op` to values that it captures.
std::shared_ptr<Graph> branch_applying(std::string_view op, int captures) {
  GraphBuilder b;
  std::vector<ValueId> inputs(captures);
  for (ValueId& input : inputs) input = b.graph().add_capture("outer");
  b.output(b.op("Identity", {b.op(op, inputs)}));
  return std::make_shared<Graph>(b.graph().clone());
}

ValueId if_node(GraphBuilder& g, ValueId condition, std::string_view then_op, const std::vector<ValueId>& then_inputs,
                std::string_view else_op, const std::vector<ValueId>& else_inputs) {
  std::vector<ValueId> inputs = {condition};
  inputs.insert(inputs.end(), then_inputs.begin(), then_inputs.end());
  inputs.insert(inputs.end(), else_inputs.begin(), else_inputs.end());
  const ValueId y = g.graph().add_value("chosen");
  g.graph().add_node(onnx_operators().type("", "If", 20), inputs, {y},
                     {{"then_branch", branch_applying(then_op, static_cast<int>(then_inputs.size()))},
                      {"else_branch", branch_applying(else_op, static_cast<int>(else_inputs.size()))}},
                     "if", static_cast<int>(inputs.size()) - 1);
  return y;
}

TEST(Sweep, MergesEqualSubgraphsButNotNearMisses) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 4});
  const auto leaky = [&](ValueId sum, float alpha) { return g.op("LeakyRelu", {sum}, {{"alpha", alpha}}); };
  const auto constant_node = [&](float value) { return g.op("Constant", {}, {{"value_float", value}}); };
  g.output(leaky(g.op("Add", {x, constant_node(2)}), 0.1F));
  g.output(leaky(g.op("Add", {g.scalar(2), x}), 0.1F));
  g.output(leaky(g.op("Add", {x, constant_node(2)}), 0.2F));
  g.output(g.op("Sub", {x, g.scalar(2)}));
  g.output(g.op("Sub", {g.scalar(2), x}));
  const Simplified result = simplify_and_check(g);
  EXPECT_EQ(result.operators(), (Names{"Add", "LeakyRelu", "LeakyRelu", "Sub", "Sub"}));
  EXPECT_EQ(result.model.graph.producer(result.model.graph.outputs()[1].value)->absorbed.size(), 1);
}

TEST(Sweep, MergesWeightsOnlyIfEveryBitIsEqual) {
  GraphBuilder g;
  const ValueId x = g.input({1000});
  const Tensor weight = g.graph().constant(g.weights({1000}));
  Tensor other = weight.clone();
  other.mutable_data<float>()[999] += 1;
  std::vector<std::byte> misaligned(other.byte_size() + 1);
  std::memcpy(misaligned.data() + 1, other.raw(), other.byte_size());
  for (const Tensor& tensor : {weight, other, weight.clone(), Tensor::borrow(DType::kFloat32, {1000}, &misaligned[1]),
                               weight.reshaped({1, 1000})}) {
    g.output(g.op("Mul", {x, g.constant(tensor)}));
  }
  g.output(g.op("Div", {x, g.scalar(0.0F)}));
  g.output(g.op("Div", {x, g.scalar(-0.0F)}));
  EXPECT_EQ(simplify_and_check(g).operators(), (Names{"Mul", "Mul", "Mul", "Div", "Div"}));
}

TEST(Sweep, LeavesRandomAndUnknownOperatorsAlone) {
  GraphBuilder g;
  const ValueId w = g.weights({4});
  for (const char* op : {"RandomUniformLike", "RandomUniformLike", "Mystery", "Mystery"}) g.output(g.op(op, {w}));
  Model model = g.model();
  simplify(model);
  EXPECT_EQ(model.graph.node_count(), 4);
}

TEST(Folding, GrowsConstantsOnlyForTheRuntime) {
  GraphBuilder g;
  const ValueId small = g.op("Expand", {g.scalar(2), g.ints({128})});
  const ValueId large = g.op("Expand", {g.scalar(2), g.ints({140})});
  EXPECT_EQ(simplified(g, small).operators(), Names{});
  EXPECT_EQ(simplified(g, large).operators(), Names{"Expand"});
  EXPECT_EQ(simplified(g, large, Target::kRuntime).operators(), Names{});

  g.output(g.op("Expand", {g.scalar(2), g.ints({1 << 20, 1 << 20})}));
  Model huge = g.model();
  simplify(huge, {.target = Target::kRuntime});
  EXPECT_EQ(operator_names(huge.graph), Names{"Expand"});
}

TEST(Folding, NeverStoresAWeightTwice) {
  GraphBuilder g;
  const ValueId w = g.weights({20, 20});
  const ValueId reshaped = g.op("Neg", {g.op("Reshape", {w, g.ints({400})})});
  EXPECT_EQ(simplified(g, reshaped).operators(), Names{});
  g.output(g.op("Mul", {g.input({20}), w}));
  EXPECT_EQ(simplify_and_check(g).operators(), (Names{"Reshape", "Neg", "Mul"}));
}

TEST(Folding, LeavesALargeTransposeToTheMatMul) {
  GraphBuilder g;
  const ValueId y = g.op("MatMul", {g.input({"n", 2, 128}), g.op("Transpose", {g.weights({130, 128})})});
  EXPECT_EQ(simplified(g, y).operators(), Names{"MatMul"});
  EXPECT_EQ(simplified(g, y, Target::kRuntime).operators(), (Names{"Transpose", "MatMul"}));
}

TEST(Folding, CastLikeNeedsOnlyAType) {
  GraphBuilder g;
  const ValueId x = g.input({4});
  EXPECT_EQ(simplified(g, g.op("Mul", {x, g.op("CastLike", {g.index(3), x})})).operators(), Names{"Mul"});
}

TEST(Folding, LeavesInputsWithAFallback) {
  GraphBuilder g;
  const ValueId y = g.op("Neg", {g.input({1})});
  std::vector<GraphPort> ports = g.graph().inputs();
  ports[0].fallback = Tensor::of<float>({1}, {7});
  g.graph().set_inputs(ports);
  EXPECT_EQ(simplified(g, y).operators(), Names{"Neg"});
}

TEST(Sweep, ReportsOnlyTheErrorsThatARunMustMeet) {
  GraphBuilder g;
  const ValueId misfit = g.op("MatMul", {g.weights({2, 3}), g.weights({2, 3})});
  g.output(g.op("Neg", {g.input({4})}));
  Model dead = g.model();
  simplify(dead);
  EXPECT_EQ(operator_names(dead.graph), Names{"Neg"});
  g.output(misfit);
  Model live = g.model();
  EXPECT_TRUE(fails_with([&] { simplify(live); }, "node 'MatMul_0'"));
}

TEST(Subgraphs, AnUntakenBranchMayBeWrong) {
  GraphBuilder g;
  const ValueId condition = g.input({}, DType::kBool);
  g.output(if_node(g, condition, "Neg", {g.weights({2})}, "Gather", {g.weights({2}), g.ints({5, 5})}));
  Model model = g.model();
  simplify(model);
  EXPECT_EQ(run_reference(model, {{"x0", Tensor::of<bool>({}, {true})}})[0].shape(), Shape{2});
  EXPECT_TRUE(fails_with([&] { run_reference(model, {{"x0", Tensor::of<bool>({}, {false})}}); }, "Gather"));
}

TEST(Subgraphs, AreSimplifiedAndDropTheCapturesThatTheyNoLongerRead) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 4});
  const Simplified result =
      simplified(g, if_node(g, g.input({}, DType::kBool), "Mul", {x, g.scalar(1)}, "Add", {x, g.weights({4})}));
  const Node& node = result.last_node();
  EXPECT_EQ(node.capture_count, 2);
  EXPECT_EQ(operator_names(node.attributes.get_graph("then_branch")), Names{});
  EXPECT_EQ(operator_names(node.attributes.get_graph("else_branch")), Names{"Add"});
}

TEST(Subgraphs, ACapturedValueIsNotFusedAway) {
  GraphBuilder g;
  const ValueId features = g.op("Conv", {g.input({1, 2, 4, 4}), g.weights({3, 2, 1, 1})});
  const ValueId y = if_node(g, g.input({}, DType::kBool), "Neg", {features}, "Neg", {batch_norm(g, features, 3)});
  EXPECT_EQ(simplified(g, y).operators(), (Names{"Conv", "BatchNormalization", "If"}));
}

TEST(Subgraphs, AConstantConditionInlinesItsBranch) {
  for (const std::int64_t width : {4, 5}) {
    GraphBuilder g;
    const ValueId x = g.input({"n", 4});
    const ValueId condition = g.op("Equal", {size_of_axis(g, x, 1), g.ints({width})});
    const ValueId y = g.op("Relu", {if_node(g, condition, "Neg", {x}, "Add", {x, g.weights({4})})});
    const Simplified result = simplified(g, y);
    EXPECT_EQ(result.operators(), (Names{width == 4 ? "Neg" : "Add", "Relu"}));
    EXPECT_EQ(result.model.graph.info(y).rank(), 2);
  }
}

TEST(Shapes, EqualSizesAreComputedOnceAndFromTheInput) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 3, "h"});
  const ValueId turned = g.op("Transpose", {g.op("Relu", {x})});
  g.output(size_of_axis(g, turned, 0));
  g.output(size_of_axis(g, g.op("Neg", {x}), -1));
  const Simplified result = simplify_and_check(g);
  Names operators = result.operators();
  std::ranges::sort(operators);
  EXPECT_EQ(operators, (Names{"Gather", "Shape"}));
  EXPECT_EQ(result.model.graph.outputs()[0].value, result.model.graph.outputs()[1].value);
}

TEST(Shapes, TheRuntimeComputesEachSizeInOneNode) {
  GraphBuilder g;
  g.input({"w"});
  const ValueId x = g.input({"n", 2, "h", 4});
  const ValueId features = g.op("Conv", {x, g.weights({3, 2, 3, 3})});
  const ValueId area = g.op("Mul", {size_of_axis(g, features, 2), size_of_axis(g, features, 0)});
  g.output(concat(g, {area, g.ints({7})}));
  g.output(batch_norm(g, features, 3));
  const Simplified result = simplify_and_check(g, {.target = Target::kRuntime});
  EXPECT_EQ(result.operators(), (Names{"ShapeExpression", "Conv"}));
  EXPECT_EQ(result.model.graph.producer(result.model.graph.outputs()[0].value)->inputs, ValueList{x});
}

TEST(Shapes, SizesThatDependOnDataStayNodes) {
  GraphBuilder g;
  const ValueId y = g.op("Shape", {g.op("NonZero", {g.op("Relu", {g.input({"n", 4})})})});
  EXPECT_EQ(simplified(g, y, Target::kRuntime).operators(), (Names{"Relu", "NonZero", "Shape"}));
}

TEST(Simplify, WithEveryRuleDisabledOnlyInfers) {
  GraphBuilder g;
  const ValueId x = g.op("Identity", {g.input({"n", 4})});
  const ValueId y = g.op("Reshape", {g.op("Mul", {x, g.op("Exp", {g.scalar(0)})}), g.op("Shape", {x})});
  g.output(g.op("Add", {y, y}));
  const Simplified result = simplify_and_check(g, {simplify_rule_names(Target::kRuntime), {}, Target::kRuntime});
  EXPECT_EQ(result.operators(), operator_names(g.graph()));
  EXPECT_TRUE(result.counts.empty());
}

TEST(Simplify, ClosesTheGapsThatDuplicatesLeave) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 4});
  std::vector<ValueId> copies(3000);
  for (ValueId& copy : copies) copy = g.op("Mul", {x, g.scalar(3)});
  g.output(concat(g, copies));
  g.output(g.op("Clip", {copies.back(), ValueId::kNone, g.scalar(1)}));
  const Simplified result = simplify_and_check(g);
  EXPECT_EQ(result.model.graph.node_id_limit(), 3);
  EXPECT_EQ(result.model.graph.value_id_limit(), 6);
}

TEST(Simplify, DeepChainsNeedNoDeepStack) {
  constexpr int kDepth = 30001;
  GraphBuilder g;
  ValueId y = g.input({2, 3});
  for (int i = 0; i < kDepth; ++i) y = g.op("Transpose", {y});
  g.output(g.op("Relu", {y}));
  Model model = g.model();
  simplify(model);
  EXPECT_EQ(operator_names(model.graph), (Names{"Transpose", "Relu"}));
}

}  // namespace
}  // namespace tindra::testing
