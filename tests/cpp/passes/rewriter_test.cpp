#include "passes/rewriter.hpp"

#include "ops/evaluate.hpp"
#include "ops/registry.hpp"
#include "passes/checks.hpp"
#include "support/assertions.hpp"

namespace tindra::testing {
namespace {

// Applies one rule to the builder's graph, in place.
std::int64_t apply_one(GraphBuilder& g, Rule rule, const Names& disabled = {}) {
  declare_inputs(g.graph());
  for (const NodeId id : g.graph().sorted_nodes()) infer_in_graph(g.graph(), id);
  RuleCounts counts;
  return apply_rules(g.graph(), RuleSet({std::move(rule)}), {.opset = 20, .disabled_rules = disabled}, counts);
}

void to_abs(Rewrite& r) { r.replace_root(r.add("Abs", {r["x"]})); }

Rule gate_rule() { return {"gate", pattern::any("x") * pattern::sigmoid(pattern::any("x")), nullptr, to_abs}; }

TEST(Pattern, TriesBothOrdersOfCommutativeOperandsOnly) {
  GraphBuilder g;
  const ValueId x = g.input({4});
  g.output(g.op("Add", {g.scalar(2), x}));
  g.output(g.op("Sub", {g.scalar(2), x}));
  g.output(g.op("Add", {g.scalar(2.001F), x}));
  const Pattern any = pattern::any("x");
  EXPECT_EQ(apply_one(g, {"two", (any + 2) | (any - 2), nullptr, to_abs}), 1);
  EXPECT_EQ(operator_names(g.graph()), (Names{"Sub", "Add", "Abs"}));
}

TEST(Pattern, ARepeatedNameIsOneValue) {
  GraphBuilder g;
  g.output(g.op("Mul", {g.input({4}), g.op("Sigmoid", {g.input({4})})}));
  EXPECT_EQ(apply_one(g, gate_rule()), 0);
}

TEST(Pattern, BacktracksWhenTheConditionFails) {
  GraphBuilder g;
  g.output(g.op("Add", {g.input({1}), g.input({4})}));
  const auto is_long = [](const Match& m) { return m.shape("x")[0] == 4; };
  EXPECT_EQ(apply_one(g, {"long", pattern::any("x") + pattern::any(), is_long, to_abs}), 1);
}

TEST(Pattern, OptionalWrappersAndInputs) {
  using namespace pattern;
  GraphBuilder g;
  const ValueId x = g.input({4});
  g.output(g.op("Clip", {g.op("Relu", {x})}));
  g.output(g.op("Clip", {x, g.scalar(0)}));
  g.output(g.op("Clip", {x, g.scalar(0), g.scalar(1)}));
  EXPECT_EQ(apply_one(g, {"clip", op("Clip", {maybe("Relu", any("x")), optional(scalar())}), nullptr, to_abs}), 2);
  EXPECT_EQ(operator_names(g.graph()), (Names{"Clip", "Abs", "Abs"}));
}

TEST(Rewriter, KeepsTheValueAndRecordsTheNodes) {
  GraphBuilder g;
  const ValueId x = g.input({4});
  const ValueId y = g.op("Mul", {x, g.op("Sigmoid", {x})});
  g.output(y);
  EXPECT_EQ(apply_one(g, gate_rule()), 1);
  EXPECT_EQ(g.graph().outputs()[0].value, y);
  EXPECT_EQ(g.graph().producer(y)->name, "Mul_1");
  EXPECT_EQ(g.graph().producer(y)->absorbed, std::vector<std::string_view>{"Sigmoid_0"});
}

TEST(Rewriter, RefusesToRemoveWhatOthersNeed) {
  for (const bool as_output : {true, false}) {
    GraphBuilder g;
    const ValueId x = g.input({4});
    const ValueId gate = g.op("Sigmoid", {x});
    g.output(g.op("Mul", {x, gate}));
    g.output(as_output ? gate : g.op("Neg", {gate}));
    EXPECT_EQ(apply_one(g, gate_rule()), 0);
  }
}

TEST(Rewriter, RefusesAnotherShapeAndLeavesNoTrace) {
  GraphBuilder g;
  g.output(g.op("Add", {g.input({4}), g.constant(Tensor::of<float>({1, 1}, {2}))}));
  EXPECT_EQ(apply_one(g, {"two", pattern::any("x") + 2, nullptr, to_abs}), 0);
  EXPECT_EQ(operator_names(g.graph()), Names{"Add"});
}

TEST(Rewriter, RefusesAReplacementThatReadsWhatItRemoves) {
  GraphBuilder g;
  const ValueId negated = g.op("Neg", {g.input({4})});
  g.output(g.op("Add", {negated, negated}));
  EXPECT_EQ(apply_one(g, {"inner", pattern::op("Neg") + pattern::any("x"), nullptr, to_abs}), 0);
  EXPECT_EQ(apply_one(g, {"own", pattern::op("Add").named("x"), nullptr, to_abs}), 0);
}

TEST(Rewriter, ChecksClaimedNodesLikeMatchedOnes) {
  const auto take_reader = [](Rewrite& r) {
    const NodeId reader = r.graph().value(r.result()).uses[0].node;
    r.claim(reader);
    r.replace(r.graph().node(reader).output(), r.add("Abs", {r["x"]}));
  };
  for (const bool has_other_reader : {false, true}) {
    GraphBuilder g;
    const ValueId negated = g.op("Neg", {g.input({4})});
    g.output(g.op("Relu", {negated}));
    if (has_other_reader) g.output(g.op("Exp", {negated}));
    EXPECT_EQ(apply_one(g, {"claim", pattern::op("Neg", {pattern::any("x")}), nullptr, take_reader}),
              has_other_reader ? 0 : 1);
    EXPECT_EQ(g.graph().node_count(), has_other_reader ? 3 : 1);
  }
}

TEST(Rewriter, RevisitsAMatchOnceItsOtherReaderHasGone) {
  GraphBuilder g;
  const ValueId x = g.input({4});
  const ValueId gate = g.op("Sigmoid", {x});
  g.output(g.op("Mul", {x, gate}));
  g.output(g.op("Neg", {gate}));
  const Pattern any = pattern::any("x");
  const Pattern both = any * pattern::sigmoid(any) | pattern::op("Neg", {pattern::sigmoid(any).shared()});
  EXPECT_EQ(apply_one(g, {"both", both, nullptr, to_abs}), 2);
  EXPECT_EQ(operator_names(g.graph()), (Names{"Abs", "Abs"}));
}

TEST(Rewriter, AddsAndMatchesOperatorsOfOtherDomains) {
  OpRegistry fused;
  fused.add({.name = "Neg",
             .signature = "x -> y",
             .infer = [](InferContext& context) { context.set_output(0, context.type(0), context.shape(0)); },
             .domain = "test"});
  GraphBuilder g;
  g.output(g.op("Neg", {g.input({4})}));
  const Rule back{"back", pattern::op("test", "Neg", {pattern::any("x")}), nullptr, to_abs};
  EXPECT_EQ(apply_one(g, back), 0);
  const auto fuse = [&](Rewrite& r) { r.replace_root(r.add(fused.type("test", "Neg", 1), r.root().inputs)); };
  EXPECT_EQ(apply_one(g, {"fuse", pattern::op("Neg"), nullptr, fuse}), 1);
  EXPECT_EQ(apply_one(g, back), 1);
}

TEST(Rewriter, DisabledUnknownAndFailingRules) {
  GraphBuilder g;
  const ValueId x = g.input({4});
  g.output(g.op("Mul", {x, g.op("Sigmoid", {x})}));
  EXPECT_EQ(apply_one(g, gate_rule(), {"gate"}), 0);
  EXPECT_TRUE(fails_with([] { require_known_rules(Names{"gait"}, {"gate"}); }, "'gait'. The rules are gate"));
  const auto misfit = [](Rewrite& r) { r.add("MatMul", {r.root().input(0), r.add_ints({1, 2, 3})}); };
  EXPECT_TRUE(
      fails_with([&] { apply_one(g, {"bad", pattern::op("Mul"), nullptr, misfit}); }, "rule 'bad' at node 'Mul_1'"));
  EXPECT_EQ(operator_names(g.graph()), (Names{"Sigmoid", "Mul"}));
}

}  // namespace
}  // namespace tindra::testing
