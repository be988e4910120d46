#include "tools/bench/turns.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tindra {
namespace {

// Time passes only when a contender says so.
class SimulatedClock final : public TurnClock {
 public:
  double seconds() override { return now; }
  void wait_until_quiet() override { log += '|'; }

  Contender taking(std::function<double()> seconds) {
    return [this, seconds = std::move(seconds)] { now += seconds(); };
  }

  Turns play(const std::vector<Contender>& contenders, double time_limit) {
    return take_turns(contenders, time_limit, {}, *this);
  }

  double now = 0;
  std::string log;
};

// A busy machine: its speed wanders slowly by tens of percent, and now and then a run takes several times as long.
Verdict verdict_on_a_noisy_machine(unsigned seed, double speedup) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  double mood = 0;
  const auto noisy = [&](double seconds) {
    mood = 0.99 * mood + 0.02 * normal(random);
    return seconds * std::exp(mood + 0.05 * normal(random)) * (random() % 50 == 0 ? 4 : 1);
  };
  SimulatedClock clock;
  const Turns turns =
      clock.play({clock.taking([&] { return noisy(0.01); }), clock.taking([&] { return noisy(0.01 / speedup); })}, 5);
  return compare_times(turns.samples[0], turns.samples[1]).verdict;
}

TEST(Turns, ASteadyModelStopsEarlyAndItsWarmUpIsLeftOut) {
  SimulatedClock clock;
  const Turns turns = clock.play({clock.taking([&] { return clock.now < 0.1 ? 0.02 : 0.001; })}, 60);
  EXPECT_TRUE(turns.steady);
  EXPECT_LT(clock.now, 1);
  EXPECT_NEAR(summarize_times(turns.samples[0]).mean, 0.001, 1e-9);
}

TEST(Turns, TheTimeLimitEndsAnUnsteadyOne) {
  SimulatedClock clock;
  const Turns turns = clock.play({clock.taking([&] { return 0.001 * (1 + clock.now); })}, 2);
  EXPECT_FALSE(turns.steady);
  EXPECT_NEAR(clock.now, 2.2, 0.1);
  EXPECT_TRUE(summarize_times(turns.samples[0]).noisy);
}

TEST(Turns, ARunLongerThanTheLimitIsStillTimedOnce) {
  SimulatedClock clock;
  const Turns turns = clock.play({clock.taking([] { return 30.0; })}, 0);
  EXPECT_EQ(turns.samples[0], TurnSamples{{30.0}});
}

TEST(Turns, TheOrderAlternatesWithQuietBeforeEachTurn) {
  SimulatedClock clock;
  const auto named = [&](char name) {
    return clock.taking([&clock, name] {
      clock.log += name;
      return 1.0;
    });
  };
  clock.play({named('a'), named('b')}, 3);
  EXPECT_EQ(clock.log, "ab|a|b|b|a|a|b");
}

TEST(Turns, AModelTiesWithItselfButARealGainIsFound) {
  int ties = 0;
  int wins = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    ties += verdict_on_a_noisy_machine(seed, 1) == Verdict::kTie ? 1 : 0;
    wins += verdict_on_a_noisy_machine(seed, 1.1) == Verdict::kFaster ? 1 : 0;
  }
  EXPECT_GE(ties, 39);
  EXPECT_GE(wins, 39);
}

}  // namespace
}  // namespace tindra
