#include "runtime/bind/partition.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "partition/pretend_device.hpp"
#include "runtime/load/load.hpp"
#include "runtime/run/reference_run.hpp"
#include "support/assertions.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {
namespace {

constexpr double kHeavy = 1e12;

std::optional<double> everything(const Node& /*node*/) { return kHeavy; }

Wants all_but(std::string op, double flops = kHeavy) {
  return [op = std::move(op), flops](const Node& node) { return node.is(op) ? std::nullopt : std::optional(flops); };
}

std::string backends_of(const PlanReport& plan) {
  return join(plan.parts, " ", [](const PartReport& part) { return part.backend; });
}

// Every value is [n, 4, 4], so any may follow any. `may_break` adds nodes that end a stretch, or that a device
// declines.
GraphBuilder random_graph(std::mt19937& random, int size, bool may_break) {
  GraphBuilder g(20, random());
  std::vector<ValueId> values = {g.input({"n", 4, 4}), g.input({"n", 4, 4})};
  const auto pick = [&] { return values[values.size() - 1 - random() % std::min<std::size_t>(values.size(), 6)]; };
  const auto next = [&] {
    const ValueId a = pick();
    const ValueId b = pick();
    switch (random() % (may_break ? 11 : 9)) {
      case 0: return g.op("Tanh", {a});
      case 1: return g.op("Add", {a, b});
      case 2: return g.op("Mul", {a, g.weights({4})});
      case 3: return g.op("MatMul", {g.op("Softmax", {a}), b});
      case 4: return g.op("Transpose", {a}, {{"perm", Ints{0, 2, 1}}});
      case 5: return g.op("Reshape", {g.op("Flatten", {a}), g.op("Shape", {b})});
      case 6: return g.op("Where", {g.op("Less", {g.weights({4, 4}), g.op("Asinh", {g.op("Exp", {a})})}), a, b});
      case 7: return g.op("Slice", {g.op("Concat", {a, b}, {{"axis", 1}}), g.ints({2}), g.ints({6}), g.ints({1})});
      case 8: {
        const auto parts = g.op_with_outputs(3, "Split", {a, g.ints({1, 0, 3})}, {{"axis", 2}});
        return g.op("Concat", {parts[2], g.op("Neg", {parts[1]}), parts[0]}, {{"axis", 2}});
      }
      case 9: return g.op("Sin", {a});
      default:
        return g.op("Add", {a, g.op("ReduceMean", {g.op("Cast", {g.op("NonZero", {g.op("Exp", {b})})}, {{"to", 1}})})});
    }
  };
  for (int i = 0; i < size; ++i) values.push_back(next());
  for (const ValueId value : values) {
    if (g.graph().value(value).uses.empty() || random() % 8 == 0) g.output(value);
  }
  return g;
}

Wants at_random(std::mt19937& random) {
  return [salt = random(), share = random() % 10](const Node& node) -> std::optional<double> {
    std::minstd_rand draw(std::hash<std::string_view>()(node.name) ^ salt);
    if (draw() % 10 > share) return std::nullopt;
    return draw() % 3 == 0 ? kHeavy : 1;
  };
}

void expect_answers(const std::vector<Tensor>& actual, const Model& model, const NamedTensors& inputs) {
  const std::vector<Tensor> expected = run_reference(model, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], 1e-4)) << "output " << i;
}

TEST(RandomCuts, LeaveTheAnswersUnchanged) {
  std::size_t most_parts = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    GraphBuilder g = random_graph(random, 14, true);
    SessionOptions options{.threads = 1, .disabled_rules = {"check-first-result"}, .max_batch = seed % 3};
    if (seed % 2 == 0) options.disabled_rules.emplace_back(kIslandRule);
    const CutSession cut = open_cut(g.model(), at_random(random), options);
    // The second shape outgrows the arena that the first was recorded on.
    for (const std::int64_t batch : {1, 5, 1}) {
      const NamedTensors inputs = g.random_inputs({{"n", batch}});
      expect_answers(cut.session.run(inputs), g.model(), inputs);
      most_parts = std::max(most_parts, describe_plan(cut.session, inputs).parts.size());
    }
  }
  EXPECT_GE(most_parts, 8U);
}

TEST(RandomCuts, TakeAndGiveTensorsOnTheDevice) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    GraphBuilder g = random_graph(random, 8, true);
    const CutSession cut = open_cut(g.model(), at_random(random), {.threads = 1, .max_batch = seed % 3});
    DeviceRuntime& runtime = *cut.session.engine().device();
    const NamedTensors inputs = g.random_inputs({{"n", 3}});
    NamedTensors on_host;
    OnDevice on_device;
    for (const auto& [name, tensor] : inputs) {
      if (random() % 3 != 0) {
        on_device.inputs.emplace(name, runtime.to_device(tensor));
      } else {
        on_host.emplace(name, tensor);
      }
    }
    for (const Port& port : cut.session.outputs()) {
      if (random() % 3 != 0) on_device.outputs.insert(port.name);
    }
    std::vector<Tensor> outputs;
    for (const PlacedTensor& output : cut.session.engine().run_placed(on_host, on_device)) {
      EXPECT_EQ(output.is_on_device(), on_device.outputs.contains(cut.session.outputs()[outputs.size()].name));
      outputs.push_back(output.is_on_device() ? runtime.to_host(output.on_device()) : output.on_host());
    }
    expect_answers(outputs, g.model(), inputs);
  }
}

TEST(RandomCuts, CopyEachValueOnceAndOnlyAtBorders) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    GraphBuilder g = random_graph(random, 14, false);
    const Wants wants = at_random(random);
    const CutSession cut = open_cut(g.model(), wants, {.disabled_rules = {std::string(kIslandRule)}});
    const PlanReport plan = describe_plan(cut.session, g.random_inputs({{"n", 2}}));
    std::set<std::string> transfers;
    for (const StepReport& step : plan.steps) {
      if (step.operation != kTransferOperation) continue;
      EXPECT_TRUE(transfers.insert(step.kernel).second) << seed << ": " << step.kernel;
      const Graph& graph = g.graph();
      auto id = ValueId{0};
      while (!step.kernel.ends_with(fmt::format("'{}'", graph.value(id).name))) id = ValueId(index_of(id) + 1);
      const bool is_made_there = graph.producer(id) != nullptr && wants(*graph.producer(id));
      const auto is_across = [&](Use use) { return wants(graph.node(use.node)).has_value() != is_made_there; };
      EXPECT_EQ(step.kernel.starts_with("download"), is_made_there) << seed << ": " << step.kernel;
      EXPECT_TRUE(std::ranges::any_of(graph.value(id).uses, is_across) ||
                  (is_made_there && graph.value(id).is_output()))
          << seed << ": " << step.kernel;
    }
    EXPECT_EQ(transfers.empty(), plan.device_arena_bytes == 0) << seed;
  }
}

TEST(RandomCuts, ByExcludingOperatorsLeaveTheAnswersUnchanged) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    GraphBuilder g = random_graph(random, 14, true);
    SessionOptions options{.threads = 1};
    for (const char* op : {"Tanh", "Add", "Mul", "MatMul", "Softmax", "Transpose", "Concat", "Slice", "Split"}) {
      if (random() % 3 == 0) options.exclude_ops.emplace_back(op);
    }
    const NamedTensors inputs = g.random_inputs({{"n", 2}});
    expect_answers(open_session(g.model(), options).run(inputs), g.model(), inputs);
  }
}

TEST(Parts, AreAsFewAsAnyOrderAllows) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    GraphBuilder g;
    std::vector<ValueId> values = {g.input({1})};
    std::vector<Assignment> nodes;
    for (int i = 0; i < 6; ++i) {
      values.push_back(g.op("Add", {values[random() % values.size()], values[random() % values.size()]}));
      nodes.push_back({static_cast<NodeId>(i), {random() % 2 == 0 ? "" : "no"}});
    }
    // Absent if a node comes before its input.
    const auto count_parts = [&](const std::vector<Assignment>& order) -> std::optional<std::pair<int, int>> {
      std::set<NodeId> done = {NodeId::kNone};
      std::pair<int, int> claimed_and_all;
      for (std::size_t i = 0; i < order.size(); ++i) {
        for (const ValueId input : g.graph().node(order[i].node).inputs) {
          if (!done.contains(g.graph().value(input).producer)) return std::nullopt;
        }
        done.insert(order[i].node);
        if (i != 0 && order[i].is_claimed() == order[i - 1].is_claimed()) continue;
        claimed_and_all = {claimed_and_all.first + (order[i].is_claimed() ? 1 : 0), claimed_and_all.second + 1};
      }
      return claimed_and_all;
    };
    std::pair fewest = count_parts(nodes).value();
    while (std::ranges::next_permutation(nodes, {}, &Assignment::node).found)
      fewest = std::min(fewest, count_parts(nodes).value_or(fewest));
    order_into_parts(g.graph(), nodes);
    EXPECT_EQ(count_parts(nodes), fewest) << seed;
  }
}

// Tanh, Abs, Tanh, with the first Tanh's result also read at the end.
GraphBuilder diamond() {
  GraphBuilder g;
  const ValueId top = g.op("Tanh", {g.op("Mul", {g.input({"n", 8}), g.weights({8})})});
  g.output(g.op("Add", {g.op("Tanh", {g.op("Abs", {top})}), top}));
  return g;
}

TEST(Parts, SplitWhereMergingWouldMakeACycle) {
  GraphBuilder g = diamond();
  const PlanReport plan = describe_plan(open_cut(g.model(), all_but("Abs")).session, g.random_inputs({{"n", 2}}));
  EXPECT_EQ(backends_of(plan), "pretend cpu pretend");
  // The value that both of the device's parts read crosses once, for the host.
  for (const PartReport& part : plan.parts) EXPECT_EQ(std::pair(part.bytes_in, part.bytes_out), std::pair(64UL, 64UL));
  ASSERT_EQ(plan.left_out.size(), 1U);
  EXPECT_EQ(plan.left_out[0].operation, "Abs");
  EXPECT_EQ(plan.left_out[0].reason, "it is not wanted");
}

TEST(Parts, TooSmallToPayAreGivenBack) {
  GraphBuilder g = diamond();
  const NamedTensors inputs = g.random_inputs({{"n", 2}});
  const Wants light_after_abs = [](const Node& node) { return all_but("Abs", node.is("Mul") ? kHeavy : 1)(node); };
  const PlanReport plan = describe_plan(open_cut(g.model(), light_after_abs).session, inputs);
  EXPECT_EQ(backends_of(plan), "pretend cpu");
  EXPECT_EQ(plan.left_out.back().reason, "its island is too small to pay for copying 128 B");
  EXPECT_EQ(backends_of(describe_plan(open_cut(g.model(), all_but("none", 1)).session, inputs)), "pretend");
}

TEST(Parts, LeaveShapeArithmeticToTheHost) {
  GraphBuilder g;
  const ValueId x = g.op("Tanh", {g.input({"n", 8})});
  const ValueId shape = g.op("Mul", {g.op("Shape", {x}), g.ints({2, 1})});
  g.output(g.op("Tanh", {g.op("Reshape", {g.op("Concat", {x, x}, {{"axis", 1}}), shape})}));
  const PlanReport plan = describe_plan(open_cut(g.model(), everything).session, g.random_inputs({{"n", 2}}));
  EXPECT_EQ(join(plan.steps, " ", [](const StepReport& step) { return step.operation; }),
            "Transfer Tanh Concat Reshape Tanh Transfer");
}

TEST(Parts, OfALongChainAreFoundWithoutRecursion) {
  GraphBuilder g;
  ValueId value = g.input({1});
  std::vector<Assignment> nodes;
  for (int i = 0; i < 50'000; ++i) {
    value = g.op("Neg", {value});
    nodes.push_back({static_cast<NodeId>(i), {i == 49'997 ? "no" : "", 100}});
  }
  give_back_islands(g.graph(), nodes, [](ValueId) { return 4.0; });
  order_into_parts(g.graph(), nodes);
  EXPECT_EQ(std::ranges::count_if(nodes, &Assignment::is_claimed), 49'997);
}

TEST(DeviceRuns, UploadWeightsOnceAndReplay) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  for (const std::int64_t batch : {4, 2}) cut.session.run(g.random_inputs({{"n", batch}}));
  EXPECT_EQ(cut.device.bytes_uploaded, 32U + 2 * (4 + 2) * 32);  // A new plan runs twice.
  cut.device.bytes_uploaded = 0;
  for (const std::int64_t batch : {4, 2}) cut.session.run(g.random_inputs({{"n", batch}}));
  EXPECT_EQ(cut.device.bytes_uploaded, (4U + 2) * 32);
  EXPECT_EQ(cut.device.recordings, 2);
}

TEST(DeviceRuns, KeepResidentTensorsOffTheHost) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything, {.max_batch = 2});
  const Engine& engine = cut.session.engine();
  const OnDevice on_device{{{"x0", engine.device()->to_device(g.random_inputs({{"n", 5}}).at("x0"))}}, {"y0"}};
  engine.run_placed({}, on_device);
  cut.device.bytes_uploaded = cut.device.bytes_downloaded = 0;
  engine.run_placed({}, on_device);
  EXPECT_EQ(cut.device.bytes_uploaded + cut.device.bytes_downloaded, 0U);
}

TEST(DeviceRuns, CheckResidentInputs) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  const CutSession other = open_cut(g.model(), everything);
  const auto run = [&](const CutSession& owner, const char* name, const Shape& shape) {
    const DeviceTensor tensor = owner.session.engine().device()->to_device(Tensor::zeros(DType::kFloat32, shape));
    return cut.session.engine().run_placed({}, {.inputs = {{name, tensor}}});
  };
  EXPECT_EQ(run(cut, "x0", {0, 8})[0].shape(), Shape({0, 8}));
  EXPECT_TRUE(fails_with([&] { run(other, "x0", {2, 8}); }, "input 'x0': that is not the pretend device's memory"));
  EXPECT_TRUE(fails_with([&] { run(cut, "x0", {2, 7}); }, "axis 1 must be 8"));
  EXPECT_TRUE(fails_with([&] { run(cut, "x1", {2, 8}); }, "no input named 'x1'"));
}

TEST(DeviceLimits, LeaveTensorsWithTooManyElementsToTheHost) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  cut.device.stated_limits.most_elements = 16;
  EXPECT_EQ(backends_of(describe_plan(cut.session, g.random_inputs({{"n", 2}}))), "pretend");
  const NamedTensors inputs = g.random_inputs({{"n", 3}});
  EXPECT_EQ(describe_plan(cut.session, inputs).left_out.at(0).reason,
            "it has a tensor of more than 16 elements, which is the device's limit");
  expect_answers(cut.session.run(inputs), g.model(), inputs);
}

TEST(DeviceLimits, SliceABatchThatOutgrowsTheLargestBuffer) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  cut.device.stated_limits.largest_buffer = 4096;
  const NamedTensors inputs = g.random_inputs({{"n", 1000}});
  EXPECT_GT(describe_plan(cut.session, inputs).batch_slice, 1);
  expect_answers(cut.session.run(inputs), g.model(), inputs);
}

TEST(DeviceLimits, NameWhatFitsNoBuffer) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  const NamedTensors inputs = g.random_inputs({{"n", 1}});
  cut.device.stated_limits.largest_buffer = 16;
  EXPECT_TRUE(fails_with([&] { cut.session.run(inputs); },
                         "one of the model's constants takes 32 B, but a buffer on the device can hold at most 16 B"));
  EXPECT_TRUE(fails_with([&] { cut.session.engine().device()->to_device(inputs.at("x0")); }, "a tensor takes 32 B"));
  cut.device.stated_limits.largest_buffer = 64;
  EXPECT_TRUE(fails_with([&] { cut.session.run(inputs); }, "the working memory for these input shapes takes"));
  cut.device.stated_limits.largest_buffer = 4096;
  expect_answers(cut.session.run(inputs), g.model(), inputs);
}

TEST(DeviceRuns, AreCheckedAgainstTheHostUntilRight) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  const NamedTensors inputs = g.random_inputs({{"n", 2}});
  for (const float error : {0.1F, std::numeric_limits<float>::quiet_NaN()}) {
    cut.device.error = error;
    EXPECT_TRUE(fails_with([&] { cut.session.run(inputs); }, "is not the CPU's"));
  }
  cut.device.error = 0;
  expect_answers(cut.session.run(inputs), g.model(), inputs);
  cut.device.error = 0.1F;
  EXPECT_NO_THROW(cut.session.run(inputs));
  EXPECT_TRUE(fails_with([&] { cut.session.run(g.random_inputs({{"n", 3}})); }, "is not the CPU's"));
}

TEST(DeviceRuns, SurviveRunningOutOfMemory) {
  GraphBuilder g = diamond();
  const CutSession cut = open_cut(g.model(), everything);
  cut.device.capacity = 4096;
  const NamedTensors inputs = g.random_inputs({{"n", 2}});
  cut.session.run(inputs);
  EXPECT_TRUE(fails_with([&] { cut.session.run(g.random_inputs({{"n", 1000}})); }, "is full"));
  expect_answers(cut.session.run(inputs), g.model(), inputs);
}

TEST(DeviceRuns, ShowEveryValueToAnObserver) {
  GraphBuilder g = diamond();
  const NamedTensors inputs = g.random_inputs({{"n", 2}});
  std::vector<Tensor> seen;
  open_cut(g.model(), all_but("Abs")).session.engine().observe(inputs, [&](auto, auto, const Tensor& tensor) {
    seen.push_back(tensor.clone());
  });
  ASSERT_EQ(seen.size(), 5U);
  expect_answers({seen.back()}, g.model(), inputs);
}

}  // namespace
}  // namespace tindra::testing
