#include "backends/cpu/bind/window_regions.hpp"

#include <algorithm>

#include "kernels/window.hpp"

namespace tindra::cpu {
namespace {

constexpr std::size_t kMostRegions = 64;

// Empty if a window lies wholly in the padding.
std::vector<WindowRegion::Axis> stretches_of(const WindowAxis& axis) {
  const kernels::Sweep sweep{axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
  std::vector<WindowRegion::Axis> stretches;
  for (std::int64_t output = 0; output < axis.output; ++output) {
    const auto [first, end] = sweep.taps_inside(output);
    if (first >= end) return {};
    if (stretches.empty() || stretches.back().first_tap != first || stretches.back().taps != end - first)
      stretches.push_back({output, 0, first, end - first});
    ++stretches.back().outputs;
  }
  return stretches;
}

}  // namespace

std::int64_t WindowRegion::count(std::int64_t Axis::* field) const {
  std::int64_t all = 1;
  for (const Axis& axis : axes) all *= axis.*field;
  return all;
}

RegionPlan plan_regions(const Window& window, std::int64_t batch, std::int64_t weights_per_tap) {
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
  return apart < 0.95 * whole ? RegionPlan{std::move(regions), apart / whole} : RegionPlan();
}

}  // namespace tindra::cpu
