#include <gtest/gtest.h>

#include "formats/onnx/write/writer.hpp"
#include "runtime/load/load.hpp"
#include "support/graph_builder.hpp"

namespace tindra::repeats_test {
namespace {

using testing::GraphBuilder;
using testing::operator_names;
using Names = std::vector<std::string>;

Model read_for_session(const GraphBuilder& g, const SessionOptions& options = {}) {
  const std::string file = serialize_onnx(g.model());
  return read_onnx(std::as_bytes(std::span(file)), nullptr, reading_for(options));
}

GraphBuilder chain_given_twice() {
  GraphBuilder g;
  const ValueId x = g.input({3});
  for (int i = 0; i < 2; ++i) {
    const ValueId two = g.op("Constant", {}, {{"value", Tensor::of<float>({}, {2})}});
    g.output(g.op("Elu", {g.op("Mul", {x, two})}, {{"alpha", 0.5F}}));
  }
  return g;
}

TEST(Repeats, AChainIsReadOnceAndKeepsTheNamesOfBoth) {
  const Graph graph = read_for_session(chain_given_twice()).graph;
  EXPECT_EQ(operator_names(graph), (Names{"Constant", "Mul", "Elu"}));
  ASSERT_EQ(graph.outputs()[0].value, graph.outputs()[1].value);
  const Node& elu = *graph.producer(graph.outputs()[0].value);
  ASSERT_EQ(elu.absorbed.size(), 1);
  EXPECT_TRUE(elu.absorbed[0].starts_with("Elu") && elu.absorbed[0] != elu.name);
}

TEST(Repeats, StayWhereTheirRuleIsDisabled) {
  EXPECT_EQ(read_for_session(chain_given_twice(), {.disabled_rules = {"merge-equal-nodes"}}).graph.node_count(), 5);
  EXPECT_EQ(read_for_session(chain_given_twice(), {.disabled_rules = {"merge-equal-constants"}}).graph.node_count(), 6);
}

TEST(Repeats, NodesThatDifferInAnythingAreAllRead) {
  GraphBuilder g;
  const ValueId x = g.input({6});
  const ValueId y = g.input({6});
  for (const ValueId result :
       {g.op("Elu", {x}, {{"alpha", 0.5F}}), g.op("Elu", {x}, {{"alpha", 0.25F}}), g.op("Elu", {y}, {{"alpha", 0.5F}}),
        g.op("Celu", {x}, {{"alpha", 0.5F}}), g.op("Sub", {x, y}), g.op("Sub", {y, x}), g.op("Unique", {x}),
        g.op_with_outputs(2, "Unique", {x})[1]}) {
    g.output(result);
  }
  EXPECT_EQ(read_for_session(g).graph.node_count(), 8);
}

}  // namespace
}  // namespace tindra::repeats_test
