#include "base/task_sharing.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace tindra::testing {
namespace {

// Each caller's threads, itself included. Their helpers must follow one another.
std::vector<int> threads_of_callers(const std::vector<int>& wanted, int cores) {
  std::vector<int> threads;
  int next = 0;
  for (std::size_t caller = 0; caller < wanted.size(); ++caller) {
    const Helpers helpers = helpers_of_caller(wanted, caller, cores);
    EXPECT_EQ(helpers.first, next);
    next += helpers.count;
    threads.push_back(helpers.count + 1);
  }
  return threads;
}

TEST(TaskSharing, CallersDivideTheCores) {
  EXPECT_EQ(threads_of_callers({64}, 64), (std::vector{64}));
  EXPECT_EQ(threads_of_callers({8}, 2), (std::vector{8}));
  EXPECT_EQ(threads_of_callers({2, 2}, 2), (std::vector{1, 1}));
  EXPECT_EQ(threads_of_callers({4, 4, 4}, 2), (std::vector{2, 1, 1}));
  EXPECT_EQ(threads_of_callers({2, 2, 2}, 2), (std::vector{1, 1, 1}));
  EXPECT_EQ(threads_of_callers({2, 2, 2, 2}, 16), (std::vector{2, 2, 2, 2}));
  EXPECT_EQ(threads_of_callers({64, 64, 64}, 64), (std::vector{22, 21, 21}));
  EXPECT_EQ(threads_of_callers({3, 64, 2, 40}, 64), (std::vector{3, 30, 2, 29}));
}

TEST(TaskSharing, BranchesDivideACallersHelpers) {
  const std::vector<double> weights = {10, 4, 1.5, 0.5};
  const Helpers all{100, 15};
  const auto of = [&](std::uint64_t unfinished, std::size_t i) {
    return helpers_of_branch(weights, unfinished, i, all);
  };
  EXPECT_EQ(of(0b1111, 0), (Helpers{103, 9}));
  EXPECT_EQ(of(0b1111, 1), (Helpers{112, 3}));
  EXPECT_EQ(of(0b1111, 2).count, 0);
  EXPECT_EQ(of(0b1111, 3).count, 0);
  EXPECT_EQ(of(0b0011, 0), (Helpers{101, 10}));
  EXPECT_EQ(of(0b0011, 1), (Helpers{111, 4}));
  EXPECT_EQ(of(0b0001, 0), all);
  EXPECT_EQ(of(0b1000, 3), (Helpers{103, 12}));
  EXPECT_EQ(helpers_of_branch(weights, 0b1111, 0, {0, 3}).count, 0);
}

}  // namespace
}  // namespace tindra::testing
