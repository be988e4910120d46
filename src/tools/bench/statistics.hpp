#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// Times are skewed, have outliers, and drift, so everything here rests on ranks and none of it on a bell curve.

namespace tindra {

// The seconds that each run took, by turn. Neighbouring runs share the machine's mood, so the evidence that counts is
// the number of turns and not the number of runs.
using TurnSamples = std::vector<std::vector<double>>;

double quantile(std::vector<double> values, double fraction);  // Interpolated, as numpy's is.
double median(std::vector<double> values);
inline double lower_quartile(std::vector<double> values) { return quantile(std::move(values), 0.25); }

struct Interval {
  double low = 0;
  double high = 0;

  double relative_half_width() const { return high > low ? (high - low) / (high + low) : 0; }
};

// Holds the true median of independent values with a confidence of at least 95%. Fewer than six cannot give that.
std::optional<Interval> median_interval(std::vector<double> values);

struct Timing {
  std::int64_t runs = 0;
  double fastest = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
  double mean = 0;
  std::optional<Interval> interval;  // For the median of a turn.
  bool noisy = false;                // The turns disagree by more than a quiet machine's would.
  std::vector<double> spread;        // Evenly spaced quantiles, up to 200, for drawing the distribution.
};

Timing summarize_times(const TurnSamples& turns);

enum class Verdict : std::uint8_t {
  kUndecided,  // There were too few turns for an interval.
  kTie,        // The interval leaves room for the two being equal.
  kFaster,
  kSlower,
};

// Two copies of one model differ by about this much for as long as they are open, by where their weights lie in memory.
inline constexpr double kSmallestRealDifference = 0.03;

struct Speedup {
  double ratio = 1;  // Above 1 if the challenger is faster.
  std::optional<Interval> interval;
  Verdict verdict = Verdict::kUndecided;
};

// Holds each of the challenger's turns against the baseline's of the same round, which cancels what slows both.
Speedup compare_times(const TurnSamples& baseline, const TurnSamples& challenger);

// The places of those that no other is faster than. Empty if there were too few turns to tell.
std::vector<std::size_t> find_fastest(std::span<const TurnSamples> contenders);

// Whether more turns would hardly change the medians or their ratios to the first.
bool is_steady(const std::vector<TurnSamples>& contenders);

}  // namespace tindra
