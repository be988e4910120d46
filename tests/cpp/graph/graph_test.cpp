#include "graph/graph.hpp"

#include <gtest/gtest.h>

#include "support/assertions.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {
namespace {

TEST(Graph, ReplacingUsesMovesReadersAndOutputsButKeepsPortNames) {
  GraphBuilder g;
  const ValueId x = g.input({2});
  const ValueId copy = g.op("Identity", {x});
  g.output(g.op("Add", {copy, copy}));
  g.output(copy);
  Graph& graph = g.graph();

  graph.replace_uses(copy, x);

  EXPECT_EQ(graph.remove_dead_code(), 1U);
  EXPECT_EQ(graph.value(x).uses.size(), 2U);
  EXPECT_EQ(graph.outputs()[1].value, x);
  EXPECT_EQ(graph.outputs()[1].name, "y1");
  EXPECT_FALSE(graph.value(copy).is_output());
}

TEST(Graph, SortsAVeryDeepChainStoredBackwards) {
  constexpr int kDepth = 200'000;
  const auto neg = std::make_shared<const OpType>(OpType{"", "Neg"});
  Graph graph;
  ValueId output = graph.add_value();
  for (int i = 0; i < kDepth; ++i) {
    const ValueId input = graph.add_value();
    graph.add_node(neg, {input}, {output});
    output = input;
  }
  const std::vector<NodeId> sorted = graph.sorted_nodes();
  ASSERT_EQ(std::ssize(sorted), kDepth);
  EXPECT_TRUE(std::is_sorted(sorted.rbegin(), sorted.rend()));
}

TEST(Graph, NamesANodeOnACycle) {
  GraphBuilder g;
  const ValueId first = g.op("Neg", {g.input({2})});
  g.graph().set_input(g.graph().value(first).producer, 0, g.op("Abs", {first}));
  EXPECT_TRUE(fails_with([&] { g.graph().sorted_nodes(); }, "cycle: node 'Abs_1'"));
}

TEST(Graph, ACloneIsEditedOnItsOwn) {
  GraphBuilder g;
  g.output(g.op("Neg", {g.input({2})}));
  Model copy = g.model();
  copy.graph.set_outputs({});
  EXPECT_EQ(copy.graph.remove_dead_code(), 1U);
  EXPECT_EQ(g.graph().remove_dead_code(), 0U);
}

}  // namespace
}  // namespace tindra::testing
