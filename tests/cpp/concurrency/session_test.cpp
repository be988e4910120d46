#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "runtime/introspection.hpp"
#include "runtime/load.hpp"
#include "runtime/reference_run.hpp"
#include "support/assertions.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {
namespace {

// Its convolution takes Winograd at the larger sizes, whose weights the plans share.
GraphBuilder two_headed_network() {
  GraphBuilder g;
  const ValueId x = g.input({"n", 32, "h", 12});
  const ValueId features = g.op("Relu", {g.op("Conv", {x, g.weights({32, 32, 3, 3})}, {{"pads", Ints(4, 1)}})});
  g.output(g.op("GlobalAveragePool", {features}));
  g.output(g.op("MatMul", {features, g.weights({12, 5})}));
  return g;
}

TEST(SharedSession, EightThreadsOnDifferentShapes) {
  GraphBuilder g = two_headed_network();
  std::vector<std::pair<NamedTensors, std::vector<Tensor>>> cases;
  for (std::int64_t i = 0; i < 8; ++i) {
    const NamedTensors inputs = g.random_inputs({{"n", 1 + i % 3}, {"h", 3 + 2 * i}});
    cases.emplace_back(inputs, run_reference(g.model(), inputs));
  }
  const std::array sessions = {open_session(g.model(), {.threads = 3}),
                               open_session(g.model(), {.threads = 2, .max_batch = 2})};
  std::vector<std::jthread> callers;
  callers.reserve(cases.size());
  for (std::size_t caller = 0; caller < cases.size(); ++caller) {
    callers.emplace_back([&, caller] {
      for (std::size_t round = 0; round < 16; ++round) {
        const auto& [inputs, expected] = cases[(caller + round) % cases.size()];
        const Session& session = sessions.at(round / 8);
        EXPECT_TRUE(is_close(session.run(inputs)[0], expected[0], 1e-4));
        EXPECT_TRUE(is_close(session.run(inputs, {.outputs = {"y1"}})[0], expected[1], 1e-4));
        if (round == caller) session.release_working_memory();
      }
    });
  }
}

TEST(SharedSession, ABatchOf52InSlicesOf50) {
  GraphBuilder g = two_headed_network();
  const NamedTensors inputs = g.random_inputs({{"n", 52}, {"h", 4}});
  const Session sliced = open_session(g.model(), {.max_batch = 50});
  EXPECT_EQ(describe_plan(sliced, inputs).batch_slice, 50);
  EXPECT_TRUE(is_close(sliced.run(inputs)[1], open_session(g.model()).run(inputs)[1], 1e-4));
}

TEST(SharedSession, SamplesThatMeetAreNeverSliced) {
  GraphBuilder g;
  g.output(g.op("Softmax", {g.input({"n", 3})}, {{"axis", 0}}));
  const NamedTensors inputs = g.random_inputs({{"n", 52}});
  const Session session = open_session(g.model(), {.max_batch = 50});
  EXPECT_EQ(session.warnings().size(), 1);
  EXPECT_TRUE(is_close(session.run(inputs)[0], run_reference(g.model(), inputs)[0]));
}

// The first run is stopped at each point in turn, among them the middle of transforming the weights.
TEST(SharedSession, IsRightAfterBeingStoppedAnywhere) {
  GraphBuilder g = two_headed_network();
  const NamedTensors inputs = g.random_inputs({{"n", 1}, {"h", 16}});
  const Tensor expected = run_reference(g.model(), inputs)[1];
  for (int stop_at = 1; stop_at < 10; ++stop_at) {
    const Session session = open_session(g.model(), {.threads = 1});
    int asked = 0;
    EXPECT_TRUE(
        fails_with([&] { session.run(inputs, {.should_stop = [&] { return ++asked == stop_at; }}); }, "cancelled"));
    EXPECT_TRUE(is_close(session.run(inputs)[1], expected, 1e-4));
  }
}

}  // namespace
}  // namespace tindra::testing
