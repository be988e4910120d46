#include "base/task_sharing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tindra {

Helpers helpers_of_caller(std::span<const int> wanted, std::size_t caller, int cores) {
  const int most = std::ranges::max(wanted);
  cores = std::max(cores, most);
  const auto threads_up_to = [&](int level) {
    int threads = 0;
    for (const int count : wanted) threads += std::min(count, level);
    return threads;
  };
  // The most threads that every caller may have.
  int level = 1;
  for (auto step = static_cast<int>(std::bit_floor(static_cast<unsigned>(most))); step > 0; step /= 2) {
    if (threads_up_to(level + step) <= cores) level += step;
  }
  int left_over = cores - threads_up_to(level);
  Helpers helpers;
  for (std::size_t i = 0; i <= caller; ++i) {
    const int threads = wanted[i] > level && left_over-- > 0 ? level + 1 : std::min(wanted[i], level);
    helpers = {helpers.first + helpers.count, threads - 1};
  }
  return helpers;
}

Helpers helpers_of_branch(std::span<const double> weights, std::uint64_t unfinished, std::size_t branch, Helpers all) {
  // The leaders of the last branches are free again once those are finished.
  const int leaders = static_cast<int>(std::bit_width(unfinished));
  const int spare = all.count + 1 - leaders;
  if (spare <= 0) return {};
  const auto weight_of = [&](std::size_t i) { return (unfinished >> i & 1U) != 0 ? weights[i] : 0; };
  double total = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) total += weight_of(i);
  // A branch claims its part of all the threads, less the one that leads it.
  const double threads = spare + std::popcount(unfinished);
  double claims = 0;
  double before = 0;
  double through = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (i == branch) before = claims;
    claims += std::max(weight_of(i) / total * threads - 1, 0.0);
    if (i == branch) through = claims;
  }
  const auto helpers_for = [&](double claim) { return static_cast<int>(std::lround(claim / claims * spare)); };
  return {all.first + leaders - 1 + helpers_for(before), helpers_for(through) - helpers_for(before)};
}

}  // namespace tindra
