#include "backends/cpu/bind/window_regions.hpp"

#include <algorithm>
#include <set>

#include "backends/cpu/bind/binders.hpp"

namespace tindra::cpu {
namespace {

constexpr std::size_t kMostRegions = 64;

// A stretch ends wherever a tap enters or leaves the input.
std::vector<WindowRegion::Axis> stretches_of(const WindowAxis& axis) {
  const kernels::Sweep sweep = sweep_of(axis);
  std::set<std::int64_t> ends = {axis.output};
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
    for (const std::int64_t edge : {std::int64_t{0}, axis.input}) {
      if (const std::int64_t distance = edge - sweep.source(0, tap); distance > 0)
        ends.insert(std::min(ceil_div(distance, axis.stride), axis.output));
    }
  }
  std::vector<WindowRegion::Axis> stretches;
  std::int64_t start = 0;
  for (const std::int64_t end : ends) {
    const auto [first_tap, end_tap] = sweep.taps_inside(start);
    stretches.push_back({start, end - start, first_tap, end_tap - first_tap});
    start = end;
  }
  return stretches;
}

}  // namespace

std::int64_t WindowRegion::count(std::int64_t Axis::* field) const {
  std::int64_t all = 1;
  for (const Axis& axis : axes) all *= axis.*field;
  return all;
}

RegionPlan plan_regions(const Window& window, std::int64_t batch, std::int64_t channels, std::int64_t weights_per_tap) {
  if (window_size(window, &WindowAxis::dilation) == 1 || weights_per_tap == 0) return {};
  std::vector<WindowRegion> regions(1);
  for (const WindowAxis& axis : window) {
    const std::vector<WindowRegion::Axis> stretches = stretches_of(axis);
    if (stretches.size() * regions.size() > kMostRegions) return {};
    std::vector<WindowRegion> finer;
    for (const WindowRegion& region : regions) {
      for (const WindowRegion::Axis& stretch : stretches) finer.emplace_back(region).axes.push_back(stretch);
    }
    regions = std::move(finer);
  }
  // In multiply-adds. Fetching the weights takes as long as a few pixels do, and each product is a step of its own.
  const auto work = [&](std::int64_t outputs, std::int64_t taps) {
    constexpr double kPixelsPerFetch = 8;
    constexpr double kPerStep = 2e5;
    return (static_cast<double>(batch * outputs) + kPixelsPerFetch) * static_cast<double>(taps * weights_per_tap) +
           kPerStep;
  };
  double apart = 0;
  for (const WindowRegion& region : regions)
    apart += work(region.count(&WindowRegion::Axis::outputs), region.count(&WindowRegion::Axis::taps));
  const double whole = work(window_size(window, &WindowAxis::output), window_size(window, &WindowAxis::kernel));
  constexpr double kPerCopiedFloat = 8;
  double padding = kPerCopiedFloat * static_cast<double>(batch * channels);
  for (const WindowAxis& axis : window) padding *= static_cast<double>(axis.pad_begin + axis.input + axis.pad_end);
  if (apart > 0.95 * (whole + padding)) return {};
  return {std::move(regions), std::min(apart / whole, 1.0)};
}

}  // namespace tindra::cpu
