// Plans for more threads than the machine has: how their steps are split, and which run side by side.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "base/dispatcher.hpp"
#include "runtime/bind/side_by_side.hpp"
#include "runtime/load/load.hpp"
#include "runtime/run/introspection.hpp"
#include "support/assertions.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {
namespace {

::testing::AssertionResult have_same_bits(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!std::ranges::equal(actual.at(i).bytes(), expected[i].bytes()))
      return ::testing::AssertionFailure() << "output " << i << " differs";
  }
  return ::testing::AssertionSuccess();
}

ValueId padded_conv(GraphBuilder& g, ValueId x, const Shape& weights, std::int64_t stride = 1) {
  const Ints pads = {weights[2] / 2, weights[3] / 2, weights[2] / 2, weights[3] / 2};
  return g.op("Conv", {x, g.weights(weights, -0.1F, 0.1F)}, {{"pads", pads}, {"strides", Ints(2, stride)}});
}

using Layer = std::function<ValueId(GraphBuilder&)>;

Layer conv_layer(const Shape& input, const Shape& weights, std::int64_t stride = 1) {
  return [=](GraphBuilder& g) { return padded_conv(g, g.fixed_input(input), weights, stride); };
}

Layer product_layer(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  return [=](GraphBuilder& g) { return g.op("MatMul", {g.input({rows, depth}), g.weights({depth, columns})}); };
}

Layer depthwise_layer(std::int64_t channels, std::int64_t size) {
  return [=](GraphBuilder& g) {
    return g.op("Conv", {g.input({1, channels, size, size}), g.weights({channels, 1, 3, 3})}, {{"group", channels}});
  };
}

Layer attention_layer(std::int64_t heads, std::int64_t tokens) {
  return [=](GraphBuilder& g) {
    const auto operand = [&] { return g.input({1, heads, tokens, 32}); };
    return g.op("Attention", {operand(), operand(), operand()}, {{"is_causal", 1}});
  };
}

Layer norm_layer(std::int64_t size) {
  return [=](GraphBuilder& g) {
    const ValueId image = padded_conv(g, g.input({1, 4, size, size}), {96, 4, 1, 1});
    return g.op("InstanceNormalization", {image, g.weights({96}), g.weights({96})});
  };
}

TEST(ManyThreads, GiveTheSameBits) {
  const std::map<std::string, Layer> layers = {
      {"one block of tiles", conv_layer({1, 128, 7, 7}, {32, 128, 3, 3})},
      {"a few blocks of tiles", conv_layer({1, 64, 22, 18}, {72, 64, 3, 3})},
      {"weights transformed on the way", conv_layer({1, 256, 9, 9}, {136, 256, 3, 3})},
      {"along rows", conv_layer({1, 64, 17, 17}, {160, 64, 1, 7})},
      {"along columns", conv_layer({1, 64, 17, 17}, {160, 64, 7, 1})},
      {"strided", conv_layer({1, 3, 90, 90}, {64, 3, 7, 7}, 2)},
      {"pointwise", conv_layer({1, 600, 7, 7}, {70, 600, 1, 1})},
      {"a few rows", product_layer(20, 500, 300)},
      {"one panel", product_layer(131, 2000, 16)},
      {"depthwise", depthwise_layer(200, 30)},
      {"attention", attention_layer(2, 100)},
      {"norm", norm_layer(80)},
      {"reduction", [](GraphBuilder& g) { return g.op("ReduceMean", {g.input({3000, 100}), g.ints({0})}); }},
  };
  for (const auto& [name, layer] : layers) {
    GraphBuilder g(23);
    g.output(layer(g));
    NamedTensors inputs = g.random_inputs();
    Tensor& x = inputs.at("x0");
    x.mutable_data<float>()[x.size() / 3] = 1000;  // Winograd's guard must then do the same outputs again.
    const std::vector<Tensor> alone = open_session(g.model(), {.threads = 1}).run(inputs);
    for (const int threads : {2, 7, 64})
      EXPECT_TRUE(have_same_bits(open_session(g.model(), {.threads = threads}).run(inputs), alone)) << name << threads;
  }
}

TEST(ManyThreads, NearlyAllGetTasksOfALargeStep) {
  const std::map<std::string, Layer> layers = {
      {"Winograd", conv_layer({1, 256, 56, 56}, {256, 256, 3, 3})},
      {"product", product_layer(400, 768, 768)},
      {"depthwise", depthwise_layer(256, 112)},
      {"attention", attention_layer(12, 400)},
      {"norm", norm_layer(600)},
      {"elementwise", [](GraphBuilder& g) { return g.op("Tanh", {g.input({1 << 24})}); }},
      {"copy", [](GraphBuilder& g) { return g.op("Transpose", {g.input({4000, 4000})}); }},
      {"softmax", [](GraphBuilder& g) { return g.op("Softmax", {g.input({4000, 2000})}); }},
  };
  for (const auto& [name, layer] : layers) {
    GraphBuilder g(23);
    g.output(layer(g));
    const Session session = open_session(g.model(), {.threads = 128});
    NamedTensors inputs;
    for (const Port& port : session.inputs()) {
      Shape shape;
      for (const Dimension& axis : port.shape.value()) shape.push_back(axis.size.value());
      inputs[port.name] = Tensor(DType::kFloat32, shape);
    }
    const PlanReport plan = describe_plan(session, inputs);
    EXPECT_GE(std::ranges::max(plan.steps, {}, &StepReport::flops).tasks, 128 - 128 / 8) << name;
  }
}

TEST(ManyThreads, SliceABatchAsOneThreadDoes) {
  GraphBuilder g;
  const ValueId features = padded_conv(g, g.input({"n", 64, 32, 32}), {64, 64, 3, 3});
  g.output(g.op("Softmax", {g.op("Flatten", {features})}));
  for (const std::int64_t batch : {20, 200}) {
    const NamedTensors inputs = {{"x0", Tensor(DType::kFloat32, {batch, 64, 32, 32})}};
    const auto slice_on = [&](int threads) {
      return describe_plan(open_session(g.model(), {.threads = threads}), inputs).batch_slice;
    };
    EXPECT_EQ(slice_on(1) > 0, batch == 200);
    EXPECT_EQ(slice_on(kMaxThreads), slice_on(1));
  }
}

GraphBuilder inception_module() {
  GraphBuilder g;
  const ValueId x = padded_conv(g, g.input({1, 8, 7, 7}), {96, 8, 1, 1});
  const ValueId pooled = g.op("MaxPool", {x}, {{"kernel_shape", Ints(2, 3)}, {"pads", Ints(4, 1)}});
  const auto narrow_then_wide = [&](std::int64_t kernel) {
    return padded_conv(g, g.op("Relu", {padded_conv(g, x, {48, 96, 1, 1})}), {64, 48, kernel, kernel});
  };
  const ValueId joined =
      g.op("Concat", {narrow_then_wide(3), narrow_then_wide(5), padded_conv(g, pooled, {40, 96, 1, 1})}, {{"axis", 1}});
  g.output(padded_conv(g, joined, {16, 168, 1, 1}));
  return g;
}

TEST(SideBySide, TakesTheBranchesOfAModuleWhereThatIsAllowed) {
  GraphBuilder g = inception_module();
  const NamedTensors inputs = g.random_inputs();
  const auto groups_with = [&](const SessionOptions& options) {
    return describe_plan(open_session(g.model(), options), inputs).side_by_side;
  };
  const auto groups = groups_with({.threads = 32});
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].size(), 3);
  EXPECT_TRUE(groups_with({.threads = 1}).empty());
  EXPECT_TRUE(groups_with({.threads = 32, .disabled_rules = {std::string(kSideBySideRule)}}).empty());

  const Session session = open_session(g.model(), {.threads = 32});
  const std::vector<Tensor> alone = open_session(g.model(), {.threads = 1}).run(inputs);
  for (int round = 0; round < 5; ++round) EXPECT_TRUE(have_same_bits(session.run(inputs), alone));

  // Apart, the branches need more memory than this.
  const SessionOptions tight{.threads = 32, .memory_limit = describe_plan(session, inputs).arena_bytes};
  EXPECT_TRUE(have_same_bits(open_session(g.model(), tight).run(inputs), alone));
}

TEST(SideBySide, LeavesLargeStepsAllTheThreads) {
  GraphBuilder g;
  const ValueId x = g.input({1, 64, 56, 56});
  g.output(g.op("Mul", {padded_conv(g, x, {64, 64, 3, 3}), padded_conv(g, x, {64, 64, 3, 3})}));
  EXPECT_TRUE(describe_plan(open_session(g.model(), {.threads = 2}), g.random_inputs()).side_by_side.empty());
}

TEST(SideBySide, LeavesTinyStepsInOneCache) {
  GraphBuilder g;
  const ValueId x = g.input({8, 16});
  std::vector<ValueId> parts(300);
  for (ValueId& part : parts) part = g.op("MatMul", {x, g.weights({16, 16})});
  g.output(g.op("Concat", parts, {{"axis", 1}}));
  EXPECT_TRUE(describe_plan(open_session(g.model(), {.threads = 2}), g.random_inputs()).side_by_side.empty());
}

// Values are read by several nodes, viewed, joined in place and given as outputs.
GraphBuilder random_branching_graph(unsigned seed) {
  GraphBuilder g(20, seed);
  std::mt19937 random(seed);
  std::vector<ValueId> values = {g.input({1, 32, 10, 10})};
  const auto any = [&] { return values[values.size() - 1 - random() % std::min<std::size_t>(values.size(), 7)]; };
  const auto joined = [&] { return g.op("Concat", {any(), any(), any()}, {{"axis", 1}}); };
  const std::vector<std::function<ValueId()>> makers = {
      [&] { return padded_conv(g, any(), {32, 32, 1, 1}); },
      [&] { return padded_conv(g, any(), {32, 32, 3, 3}); },
      [&] { return padded_conv(g, joined(), {32, 96, 1, 1}); },
      [&] { return g.op("Slice", {joined(), g.ints({16}), g.ints({48}), g.ints({1})}); },
      [&] { return g.op("Tanh", {g.op("Add", {any(), any()})}); },
      [&] { return g.op("Softmax", {any()}); },
      [&] { return g.op("Transpose", {any()}, {{"perm", Ints{0, 1, 3, 2}}}); },
      [&] { return g.op("InstanceNormalization", {any(), g.weights({32}), g.weights({32})}); },
      [&] { return g.op("Mul", {any(), g.op("GlobalAveragePool", {any()})}); },
      [&] { return g.op_with_outputs(2, "MaxPool", {any()}, {{"kernel_shape", Ints(2, 3)}, {"pads", Ints(4, 1)}})[0]; },
  };
  for (int node = 0; node < 30; ++node) {
    values.push_back(makers[random() % makers.size()]());
    if (node >= 27 || random() % 5 == 0) g.output(values.back());
  }
  return g;
}

class LastBranchFirst final : public Dispatcher {
 public:
  bool try_run_branches(int /*threads*/, std::span<const double> weights, Branch branch) override {
    for (std::size_t i = weights.size(); i-- > 0;) branch(i);
    return true;
  }
};

TEST(SideBySide, RandomGraphsGiveTheSameBits) {
  std::size_t groups = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    GraphBuilder g = random_branching_graph(seed);
    const NamedTensors inputs = g.random_inputs();
    const std::vector<Tensor> alone = open_session(g.model(), {.threads = 1}).run(inputs);
    for (const int threads : {2, 16}) {
      const Session session = open_session(g.model(), {.threads = threads});
      groups += describe_plan(session, inputs).side_by_side.size();
      EXPECT_TRUE(have_same_bits(session.run(inputs), alone)) << seed << " on " << threads;
      // On a machine with few cores the branches seldom overlap, so this takes them in the most unusual order.
      LastBranchFirst reversed;
      const DispatchScope scope(reversed);
      EXPECT_TRUE(have_same_bits(session.run(inputs), alone)) << seed << " reversed on " << threads;
    }
  }
  EXPECT_GT(groups, 8);  // Or this would show little.
}

TEST(SideBySide, AnErrorInABranchNamesItsNode) {
  GraphBuilder g;
  const ValueId x = g.input({8, 256});
  const ValueId rows = g.input({8}, DType::kInt64);
  for (int branch = 0; branch < 4; ++branch) {
    const ValueId product = g.op("MatMul", {x, g.weights({256, 64})});
    g.output(branch == 2 ? g.op("Gather", {product, rows}) : product);
  }
  NamedTensors inputs = g.random_inputs();
  const Session session = open_session(g.model(), {.threads = 8});
  ASSERT_FALSE(describe_plan(session, inputs).side_by_side.empty());
  const std::vector<Tensor> before = session.run(inputs);
  NamedTensors bad = inputs;
  bad["x1"] = Tensor::of<std::int64_t>({8}, {0, 1, 2, 3, 4, 5, 6, 99});
  EXPECT_TRUE(fails_with([&] { session.run(bad); }, "Gather"));
  EXPECT_TRUE(have_same_bits(session.run(inputs), before));
}

}  // namespace
}  // namespace tindra::testing
