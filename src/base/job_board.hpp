#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "base/memory.hpp"
#include "base/task_sharing.hpp"
#include "base/thread_pool.hpp"

// How one caller and its helpers run a job. Each place in the job has a post, one cache line with the invitation, the
// job and the share of tasks. A thread touches only its own post and those of a few neighbours.

namespace tindra {

class JobBoard;

struct alignas(kAlignment) JobPost {
  static constexpr int kNobody = -1;

  struct Job {
    std::optional<Threads::Task> task;  // A copy, which saves each worker a read from the caller's cache.
    std::int64_t first_task = 0;
    std::uint32_t tasks = 0;
    std::int16_t threads = 0;
    std::int16_t first_worker = 0;

    int worker_at(int place) const { return first_worker + place - 1; }
  };

  // One of the tasks that are left, counted from the job's first, or -1. The post's thread takes from the front and the
  // others from the back, so that a faster thread helps with the same data in step after step, and has it in its cache.
  std::int64_t take(bool from_front);

  // True for only one thread: the invited worker, or one that stands in for it because it is late.
  bool claim(int worker);

  std::atomic<int> invited{kNobody};
  std::atomic<int> unfinished{0};      // Of this place and those that it invited.
  std::atomic<std::uint64_t> left{0};  // The first task, and above it the end. None is left between jobs.
  Job job;
  JobBoard* board = nullptr;
};
static_assert(sizeof(JobPost) == kAlignment);

// The pool's threads. Each watches the post to which it was last called, and sleeps if nothing comes. They are never
// stopped, so neither they nor any board that they have served may be destroyed.
class Workers {
 public:
  // Returns how many there are, which is fewer than `wanted` if the system refuses more threads.
  int start(int wanted);

  // After the worker has been invited there. If it is busy with another job, it comes when that is done.
  void call(int worker, JobPost& post);

 private:
  struct alignas(kAlignment) Worker {
    std::atomic<JobPost*> post{nullptr};
    std::atomic<bool> is_asleep{false};
    std::mutex mutex;
    std::condition_variable alarm;
  };

  [[noreturn]] void serve(int worker);

  std::array<Worker, kMaxThreads - 1> workers_;
  std::atomic<int> started_{0};
  std::mutex starting_;
};

class JobBoard {
 public:
  static constexpr std::int64_t kMostTasks = 0xFFFF'FFFF;

  explicit JobBoard(Workers& workers);

  // Runs tasks `first` to `end` - 1 on the calling thread and the helpers, one job at a time. It waits only for helpers
  // that have joined, never for one to be scheduled.
  void run(Helpers helpers, std::int64_t first, std::int64_t end, Threads::Task task);

  bool has_failed() const { return failed_.load(std::memory_order_relaxed); }

  // For the jobs that a task of this board's starts, on that thread.
  JobBoard& inner_board(int thread);

 private:
  friend class Workers;

  void open(int place, const JobPost::Job& job);
  void fill_place(int place, int thread);
  bool help(int place, const JobPost::Job& job, int thread);  // These two tell whether any task was left.
  bool work_off(int place, const JobPost::Job& job, int thread);
  void report_finished(int place, int threads);
  template <class Work>
  void keeping_failure(const Work& attempt);

  std::array<JobPost, kMaxThreads> posts_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  Workers& workers_;
  std::array<std::unique_ptr<JobBoard>, kMostBranches> inner_boards_;
};

}  // namespace tindra
