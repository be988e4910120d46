#include "tools/bench/profile.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace tindra {
namespace {

MachineCeilings test_ceilings() { return {"AVX2", 100e9, 10e9}; }

StepReport step_taking(double seconds, const std::string& operation, const std::string& node) {
  return {.kernel = operation + " kernel",
          .operation = operation,
          .backend = "cpu",
          .nodes = {node},
          .flops = 1e9,
          .nominal_flops = 4e9,
          .bytes = 1e7,
          .seconds = seconds};
}

PlanReport three_steps(double first, double second, double third) {
  return {{step_taking(first, "Relu", "a"), step_taking(second, "Conv", "b"), step_taking(third, "Conv", "c\x1b")}};
}

TEST(Profile, TakesMediansAndHoldsThemAgainstTheCeilings) {
  const std::vector runs = {three_steps(0.02, 0.03, 0.05), three_steps(9, 0.03, 0.05), three_steps(0.01, 0.03, 0.04)};
  const Json json = to_json(make_profile(runs, test_ceilings()));
  const Json& step = json["steps"][0];
  EXPECT_DOUBLE_EQ(step["seconds"].get<double>(), 0.02);
  EXPECT_DOUBLE_EQ(step["share"].get<double>(), 0.2);
  EXPECT_DOUBLE_EQ(step["share_of_compute_ceiling"].get<double>(), 0.5);
  EXPECT_DOUBLE_EQ(step["share_of_memory_ceiling"].get<double>(), 0.05);
  const Json& slowest = json["operators"][0];
  EXPECT_EQ(slowest["operator"], "Conv");
  EXPECT_EQ(slowest["calls"], 2);
  EXPECT_DOUBLE_EQ(slowest["flops_per_second"].get<double>(), 25e9);
}

TEST(Profile, SumsTheSlicesOfABatch) {
  const PlanReport run{{step_taking(1, "Conv", "a"), step_taking(2, "Conv", "b"), step_taking(3, "Conv", "a")}, 0, 4};
  const Profile profile = make_profile({&run, 1}, test_ceilings());
  ASSERT_EQ(profile.steps.size(), 2U);
  EXPECT_EQ(profile.steps[0].step.seconds, 4);
  EXPECT_EQ(profile.steps[0].step.flops, 2e9);
}

TEST(Profile, LeavesOutRunsThatTookAnotherBranch) {
  const std::vector runs = {three_steps(1, 1, 1), PlanReport{{step_taking(1, "Relu", "a")}}, three_steps(1, 1, 1)};
  EXPECT_EQ(make_profile(runs, test_ceilings()).runs, 2);
}

TEST(Profile, TextKeepsTheSlowestStepsAndEscapesNames) {
  const PlanReport run = three_steps(0.01, 0.02, 0.03);
  const std::string text = to_text(make_profile({&run, 1}, test_ceilings()), 1);
  EXPECT_NE(text.find("c\\x1b\n  ... and 2 quicker steps"), std::string::npos) << text;
}

}  // namespace
}  // namespace tindra
