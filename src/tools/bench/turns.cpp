#include "tools/bench/turns.hpp"

#include <algorithm>
#include <ctime>
#include <thread>

namespace tindra {
namespace {

constexpr double kLongestTurn = 0.05;
constexpr double kFewestTurnsInLimit = 20;
constexpr double kWarmUpTurns = 3;

// A moment of calm must not pass for a steady state.
constexpr std::size_t kFewestSteadyRounds = 10;

// Runs at least once.
std::vector<double> run_for(double duration, const Contender& contender, TurnClock& clock) {
  std::vector<double> times;
  const double end = clock.seconds() + duration;
  double after = 0;
  do {
    const double before = clock.seconds();
    contender();
    after = clock.seconds();
    times.push_back(after - before);
  } while (after < end);
  return times;
}

}  // namespace

void TurnClock::wait_until_quiet() {
  // Longer than the scheduler's tick, which is when a running thread's time gets counted.
  constexpr std::chrono::duration<double> kPause(0.005);
  constexpr double kQuietShare = 0.2;
  for (const Stopwatch waiting; waiting.seconds() < 0.33;) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kPause);
    if (static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC < kQuietShare * kPause.count()) return;
  }
}

Turns take_turns(std::span<const Contender> contenders, double time_limit, const BenchProgress& progress,
                 TurnClock& clock) {
  const double turn_length = std::min(kLongestTurn, time_limit / kFewestTurnsInLimit);
  for (const Contender& contender : contenders) {
    if (progress) progress(0);
    run_for(kWarmUpTurns * turn_length, contender, clock);
  }

  const std::size_t count = contenders.size();
  const double start = clock.seconds();
  const double budget = time_limit * static_cast<double>(count);
  Turns turns{.samples = std::vector<TurnSamples>(count)};
  std::size_t next_check = kFewestSteadyRounds;
  for (std::size_t round = 1;; ++round) {
    for (std::size_t place = 0; place < count; ++place) {
      // Every other round goes backwards, so that a drift favours no one.
      const std::size_t index = round % 2 == 1 ? place : count - 1 - place;
      if (count > 1) clock.wait_until_quiet();
      std::vector<double> times = run_for(turn_length, contenders[index], clock);
      // The first run of a turn finds the caches cold and the workers asleep.
      if (times.size() > 1) times.erase(times.begin());
      turns.samples[index].push_back(std::move(times));
    }
    if (round >= next_check) {
      turns.steady = is_steady(turns.samples);
      next_check = round + round / 8;  // A check goes through every sample.
    }
    const double elapsed = clock.seconds() - start;
    if (turns.steady || elapsed >= budget) return turns;
    if (progress) progress(elapsed / budget);
  }
}

Turns take_counted_turns(std::span<const Contender> contenders, std::int64_t warm_up_runs, std::int64_t runs,
                         const BenchProgress& progress, TurnClock& clock) {
  for (const Contender& contender : contenders) {
    for (std::int64_t i = 0; i < warm_up_runs; ++i) {
      if (progress) progress(0);
      contender();
    }
  }
  const std::int64_t rounds = std::min<std::int64_t>(runs, kFewestSteadyRounds);
  Turns turns{.samples = std::vector<TurnSamples>(contenders.size())};
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (std::size_t index = 0; index < contenders.size(); ++index) {
      if (contenders.size() > 1) clock.wait_until_quiet();
      std::vector<double>& times = turns.samples[index].emplace_back();
      for (std::int64_t i = runs * round / rounds; i < runs * (round + 1) / rounds; ++i)
        times.push_back(run_for(0, contenders[index], clock).front());
    }
    if (progress) progress(static_cast<double>(round + 1) / static_cast<double>(rounds));
  }
  turns.steady = is_steady(turns.samples);
  return turns;
}

}  // namespace tindra
