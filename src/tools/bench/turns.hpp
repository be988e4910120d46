#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tools/bench/statistics.hpp"
#include "tools/stopwatch.hpp"

namespace tindra {

// One run of anything that is to be timed, on inputs prepared beforehand.
using Contender = std::function<void()>;

// Told between runs how much of the work is done, from 0 to 1. It may throw to stop the work.
using BenchProgress = std::function<void(double)>;

// Real time. Tests put another in its place.
class TurnClock {
 public:
  virtual ~TurnClock() = default;
  virtual double seconds() { return stopwatch_.seconds(); }

  // Returns once the process has stopped using the processor, or after a third of a second. An engine's idle threads
  // spin for a while after its turn, and would slow the next one.
  virtual void wait_until_quiet();

 private:
  Stopwatch stopwatch_;
};

struct Turns {
  std::vector<TurnSamples> samples;  // By contender. Each has the same number of turns, at least one.
  bool steady = false;               // False if the time limit ended it.
};

// Warms the contenders up, then has them take short turns until the estimates are steady or `time_limit` seconds have
// passed for each.
Turns take_turns(std::span<const Contender> contenders, double time_limit, const BenchProgress& progress,
                 TurnClock& clock);

// The same for a method that prescribes its counts: `warm_up_runs` untimed, then exactly `runs`, in up to ten turns.
inline constexpr std::int64_t kMostCountedRuns = 10'000'000;
Turns take_counted_turns(std::span<const Contender> contenders, std::int64_t warm_up_runs, std::int64_t runs,
                         const BenchProgress& progress, TurnClock& clock);

}  // namespace tindra
