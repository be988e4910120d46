#include "tools/quantize/ranges.hpp"

#include <algorithm>
#include <cmath>

namespace tindra::quantizing {
namespace {

// Products of scales must stay normal numbers.
constexpr float kFinestStep = 1e-20F;

}  // namespace

void Range::include(std::span<const float> values) {
  for (const float x : values) {
    if ((x < low || x > high) && std::isfinite(x)) (x < low ? low : high) = x;
  }
}

Grid Grid::over(Range range) {
  const auto scale = static_cast<float>((static_cast<double>(range.high) - range.low) / 255);
  if (scale < kFinestStep) return {};
  return {scale, static_cast<std::uint8_t>(std::clamp(std::round(-range.low / scale), 0.0F, 255.0F))};
}

void Histogram::add(std::span<const float> values) {
  const double bins_per_unit = kBins / std::max<double>(static_cast<double>(range_.high) - range_.low, kFinestStep);
  for (const float x : values) {
    const double place = (static_cast<double>(x) - range_.low) * bins_per_unit;
    // Every grid holds 0 exactly, so zeros have no say.
    if (place >= 0 && place < kBins + 1) counts_[std::min(static_cast<int>(place), kBins - 1)] += x != 0 ? 1 : 0;
  }
}

double Histogram::squared_error(Range kept, double clipping_weight) const {
  const double width = (static_cast<double>(range_.high) - range_.low) / kBins;
  const double step = (static_cast<double>(kept.high) - kept.low) / 255;
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double x = range_.low + (bin + 0.5) * width;
    const double clipped = std::max({kept.low - x, x - kept.high, 0.0});
    error += static_cast<double>(counts_[bin]) * (step * step / 12 + clipping_weight * clipped * clipped);
  }
  return error;
}

Grid Histogram::best_grid(double clipping_weight) const {
  constexpr int kTrials = 64;
  Range best = range_;
  double least = squared_error(best, clipping_weight);
  // The two ends hardly affect each other, so each is searched by itself.
  for (float Range::* const end : {&Range::high, &Range::low}) {
    for (int trial = kTrials - 1; trial > 0 && range_.*end != 0; --trial) {
      Range kept = best;
      kept.*end = range_.*end / kTrials * static_cast<float>(trial);
      if (const double error = squared_error(kept, clipping_weight); error < least) {
        least = error;
        best = kept;
      }
    }
  }
  return Grid::over(best);
}

}  // namespace tindra::quantizing
