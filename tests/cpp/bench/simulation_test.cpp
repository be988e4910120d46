#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "base/dispatcher.hpp"
#include "tools/bench/pool_model.hpp"

namespace tindra {
namespace {

// Tasks here take whole seconds, beside which handing them over is nothing.
constexpr double kHandOver = 1e-4;

RecordedCall job_of(std::size_t tasks, int threads, double serial_seconds = 0) {
  return {.serial_seconds = serial_seconds, .threads = threads, .tasks = std::vector<double>(tasks, 1)};
}

TEST(PoolModel, EqualTasksGoInRounds) {
  EXPECT_EQ(simulate_job(std::vector<double>(10, 1), 1), 10);
  EXPECT_NEAR(simulate_job(std::vector<double>(64, 1), 64), 1, kHandOver);
  EXPECT_NEAR(simulate_job(std::vector<double>(65, 1), 64), 2, kHandOver);
  EXPECT_NEAR(simulate_job(std::vector<double>(1000, 1), 8), 125, kHandOver);
}

TEST(PoolModel, OthersHelpWithAHeavyShareButNotWithOneTask) {
  std::vector<double> tasks(128, 0.001);
  std::fill_n(tasks.begin() + 40, 4, 1);
  EXPECT_NEAR(simulate_job(tasks, 16), 1, 0.02);
  tasks[90] = 5;
  EXPECT_NEAR(simulate_job(tasks, 16), 5, 0.02);
}

TEST(PoolModel, HandingOverTakesLongerOnMoreCoresButNotInProportion) {
  const auto of_empty_tasks = [](int threads) { return simulate_job(std::vector<double>(threads, 0), threads); };
  EXPECT_GT(of_empty_tasks(2), 5 * kLineTransferSeconds);
  EXPECT_GT(of_empty_tasks(64), of_empty_tasks(8));
  EXPECT_LT(of_empty_tasks(64), 3 * of_empty_tasks(8));
}

TEST(PoolModel, SerialTimeAddsUpAndBranchesOverlap) {
  const Recording steps = {job_of(4, 4, 2), job_of(8, 8, 3), {.serial_seconds = 1}};
  EXPECT_NEAR(simulate_recording(steps), 8, kHandOver);
  EXPECT_EQ(serial_seconds_in(steps), 6);
  EXPECT_EQ(task_seconds_in(steps), 12);

  // The first has six threads until the second is done, and then all eight.
  const Recording longer = {job_of(12, 8), job_of(16, 8), {}};
  const Recording shorter = {job_of(2, 2, 0.5), {}};
  const Recording both = {{.threads = 8, .weights = {3, 1}, .branches = {longer, shorter}}, {}};
  EXPECT_NEAR(simulate_recording(both), 4, kHandOver);
  EXPECT_EQ(task_seconds_in(both), 30);
}

TEST(TaskRecording, RunsEverythingOnItsOwnThreadAndKeepsTheShape) {
  const Threads threads(3);
  std::vector<int> numbers;
  const auto note = [&, own = std::this_thread::get_id()](std::int64_t, int thread) {
    EXPECT_EQ(std::this_thread::get_id(), own);
    threads.run(5, [](std::int64_t, int) {});
    numbers.push_back(thread);
  };
  const Recording recording = record_tasks([&] {
    threads.run(6, note);
    Threads().run(2, [&](std::int64_t, int thread) { numbers.push_back(thread); });
    run_branches(threads, std::array{2.0, 1.0}, [&](std::size_t branch) { threads.run(branch == 0 ? 2 : 3, note); });
  });
  EXPECT_EQ(numbers, (std::vector{0, 0, 1, 1, 2, 2, 0, 0, 0, 1, 0, 1, 2}));
  ASSERT_EQ(recording.size(), 3);
  EXPECT_EQ(recording[0].tasks.size(), 6);
  ASSERT_EQ(recording[1].branches.size(), 2);
  EXPECT_EQ(recording[1].branches[0].front().threads, 2);
  EXPECT_EQ(recording[1].branches[1].front().tasks.size(), 3);
}

TEST(TaskRecording, TypicalTimesLeaveOutNoiseAndOtherWays) {
  std::vector<Recording> recordings(5, {job_of(2, 2, 1), {}});
  recordings[0][0].tasks[0] = 9;
  recordings[1][0].tasks[1] = 9;
  recordings[2][0].serial_seconds = 9;
  recordings.insert(recordings.end(), 9, {job_of(3, 2, 0), {}});
  std::vector<const Recording*> all;
  all.reserve(recordings.size());
  for (const Recording& recording : recordings) all.push_back(&recording);
  const Recording typical = typical_recording(all);
  EXPECT_EQ(typical[0].tasks, (std::vector{1.0, 1.0}));
  EXPECT_EQ(typical[0].serial_seconds, 1);
}

}  // namespace
}  // namespace tindra
