#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "base/function_ref.hpp"

namespace tindra {

// What one thread did in a run: for each call on the pool, the time before it and the time of each of its tasks.
struct RecordedCall {
  double serial_seconds = 0;  // Since the call before.
  std::chrono::steady_clock::time_point start;
  double seconds = 0;  // With what the recording itself took.

  int threads = 1;
  std::vector<double> tasks;
  std::vector<double> weights;  // In place of tasks, a call may have branches that run side by side.
  std::vector<std::vector<RecordedCall>> branches;
};
using Recording = std::vector<RecordedCall>;  // The last call is empty, and marks the end.

// Runs `work` on this thread alone, however many threads it asks the pool for. Each task is told the number of the
// thread that would have started on it.
Recording record_tasks(FunctionRef<void()> work);

// Each time is the lower quartile of those recordings that made the same calls as the first, since noise only adds.
Recording typical_recording(std::span<const Recording* const> recordings);

double serial_seconds_in(const Recording& recording);  // Outside all tasks.
double task_seconds_in(const Recording& recording);

}  // namespace tindra
