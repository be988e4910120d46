#pragma once

#include <cstdint>
#include <span>

#include "base/thread_pool.hpp"

namespace tindra {

// Runs `work`, and counts this thread among the pool's callers from its first step with several tasks to the end.
// Otherwise it would be counted only during each such step, and the callers' workers would change hands between steps.
void as_one_caller(FunctionRef<void()> work);

// Runs independent branches, each of which may call Threads::run(), and rethrows the first exception. They run side by
// side if the caller has the threads for it, and share those by their weights, which are positive and should descend.
// A branch that ends leaves its threads to the others.
using Branch = FunctionRef<void(std::size_t branch)>;
void run_branches(const Threads& threads, std::span<const double> weights, Branch branch);

// Where a thread sends its tasks. This one has no helpers, which is the case inside a task.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // Each of these does nothing and returns false if it has too few helpers at present.
  virtual bool try_run(int /*threads*/, std::int64_t /*first*/, std::int64_t /*end*/, Threads::Task /*task*/) {
    return false;
  }
  virtual bool try_run_branches(int /*threads*/, std::span<const double> /*weights*/, Branch /*branch*/) {
    return false;
  }
};

// While one lives, the tasks of its thread go to `dispatcher`. Scopes nest.
class DispatchScope {
 public:
  explicit DispatchScope(Dispatcher& dispatcher);
  DispatchScope(const DispatchScope&) = delete;
  DispatchScope& operator=(const DispatchScope&) = delete;
  ~DispatchScope();

 private:
  Dispatcher* outer_;
};

}  // namespace tindra
