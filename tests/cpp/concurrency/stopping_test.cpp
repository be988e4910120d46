#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <map>
#include <thread>

#include "base/cancellation.hpp"
#include "base/thread_pool.hpp"
#include "runtime/load/load.hpp"
#include "support/assertions.hpp"
#include "support/graph_builder.hpp"

namespace tindra::testing {
namespace {

TEST(Stopping, ReachesAWorkerWhoseCallerIsOnlyWaiting) {
  std::atomic<bool> worker_is_busy = false;
  const auto should_stop = [&] { return worker_is_busy.load(); };
  const StopScope scope(should_stop);
  const auto task = [&](std::int64_t, int thread) {
    while (thread == 0 && !worker_is_busy) std::this_thread::yield();
    if (thread == 0) return;
    worker_is_busy = true;
    while (true) heed_stop(1);
  };
  EXPECT_TRUE(fails_with([&] { Threads(2).run(2, task); }, "cancelled"));
}

// Each is one node, and at most a few tasks, so only questions from within its loops can reach the count.
TEST(Stopping, LongOperatorsAskFromWithin) {
  using Build = std::function<ValueId(GraphBuilder&)>;
  const auto lstm = [](GraphBuilder& g) {
    return g.op("LSTM", {g.input({4000, 1, 8}), g.weights({1, 512, 8}), g.weights({1, 512, 128})});
  };
  const std::map<std::string, Build> cases = {
      {"LSTM", lstm},
      {"tuned LSTM", lstm},
      {"NonMaxSuppression",
       [](GraphBuilder& g) {
         return g.op("NonMaxSuppression", {g.input({1, 4000, 4}), g.input({1, 1, 4000}), g.index(4000), g.scalar(1)});
       }},
      {"MatMul", [](GraphBuilder& g) { return g.op("MatMul", {g.input({8, 2048}), g.input({2048, 256})}); }},
      {"Conv", [](GraphBuilder& g) { return g.op("Conv", {g.input({64, 32, 4, 4}), g.weights({64, 32, 3, 3})}); }},
      {"Det", [](GraphBuilder& g) { return g.op("Det", {g.input({256, 256})}); }},
      {"LRN", [](GraphBuilder& g) { return g.op("LRN", {g.input({1, 4000, 1, 1})}, {{"size", 4001}}); }},
      {"MaxRoiPool",
       [](GraphBuilder& g) {
         const ValueId region = g.constant(Tensor::of<float>({1, 5}, {0, 0, 0, 255, 255}));
         return g.op("MaxRoiPool", {g.input({1, 32, 256, 256}), region}, {{"pooled_shape", Ints{1, 1}}});
       }},
      {"DFT", [](GraphBuilder& g) { return g.op("DFT", {g.input({1, 50'021, 1})}); }},
      {"TopK", [](GraphBuilder& g) { return g.op_with_outputs(2, "TopK", {g.input({50'000}), g.ints({50'000})})[0]; }},
      {"Unique", [](GraphBuilder& g) { return g.op("Unique", {g.input({100'000})}); }},
      {"Pow", [](GraphBuilder& g) { return g.op("Pow", {g.input({2000, 1}), g.input({1, 2000})}); }},
  };
  for (const auto& [name, build] : cases) {
    GraphBuilder g;
    g.output(build(g));
    const bool is_tuned = name.starts_with("tuned");
    const Session session = open_session(g.model(), {.threads = 1, .backend = is_tuned ? "cpu" : "reference"});
    const NamedTensors inputs = g.random_inputs();
    int asked = 0;
    const RunOptions options{.should_stop = [&] { return ++asked == (is_tuned ? 60 : 20); }};
    EXPECT_TRUE(fails_with([&] { session.run(inputs, options); }, "cancelled")) << name;
  }
}

}  // namespace
}  // namespace tindra::testing
