#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "graph/graph.hpp"
#include "ops/nn/resize.hpp"

// Which pixels make up a value that lies between them, one axis at a time.

namespace tindra {

enum class SampleMode : std::uint8_t { kLinear, kNearest, kCubic };
enum class SamplePadding : std::uint8_t { kZeros, kBorder, kReflection };

struct SampleTap {
  std::int64_t offset;
  double weight;
};

// Without those that lie outside the image.
class AxisTaps {
 public:
  void add(SampleTap tap) { taps_[count_++] = tap; }
  std::size_t size() const { return count_; }
  const SampleTap* begin() const { return taps_.data(); }
  const SampleTap* end() const { return taps_.data() + count_; }

 private:
  std::array<SampleTap, 4> taps_{};
  std::size_t count_ = 0;
};

// Reads at fractional coordinates, as PyTorch's grid_sample does.
struct Sampler {
  SampleMode mode = SampleMode::kLinear;
  SamplePadding padding = SamplePadding::kZeros;
  bool align_corners = false;

  // From a grid's coordinate, which runs from -1 to 1.
  double in_pixels(double coordinate, double size) const {
    const double unit = (coordinate + 1) / 2;
    return align_corners ? unit * (size - 1) : unit * size - 0.5;
  }

  AxisTaps axis_taps(double at, double size) const {
    if (size == 0) return {};
    if (mode != SampleMode::kCubic) at = padded(at, size);
    AxisTaps taps;
    if (std::isnan(at)) {
      taps.add({0, at});
      return taps;
    }
    const auto add = [&](double pixel, double weight) {
      pixel = padded(pixel, size);
      if (pixel >= 0 && pixel < size) taps.add({static_cast<std::int64_t>(pixel), weight});
    };
    const double left = std::floor(at);
    if (mode == SampleMode::kNearest) {
      add(std::nearbyint(at), 1);
    } else if (mode == SampleMode::kLinear) {
      add(left, 1 - (at - left));
      add(left + 1, at - left);
    } else {
      for (const int step : {-1, 0, 1, 2}) add(left + step, cubic_weight(at - left - step, -0.75));
    }
    return taps;
  }

  double padded(double at, double size) const {
    if (padding == SamplePadding::kZeros) return at;
    if (padding == SamplePadding::kReflection && size > 1) {
      const double edge = align_corners ? 0 : -0.5;
      at = edge + std::abs(std::remainder(at - edge, 2 * (align_corners ? size - 1 : size)));
    }
    return std::clamp(at, 0.0, size - 1);
  }
};

Sampler grid_sampler(const Node& node);

struct RoiAlignSettings {
  explicit RoiAlignSettings(const Node& node);

  bool takes_maximum;
  bool half_pixel;
  double scale;
  double samples;
};

// One axis of a region of interest, cut into bins of equally many samples.
class RoiAxis {
 public:
  RoiAxis(const RoiAlignSettings& settings, double from, double to, std::int64_t bins, std::int64_t size);

  std::int64_t samples() const { return samples_; }  // In each bin.

  // Two, or none outside the image.
  AxisTaps taps(std::int64_t bin, std::int64_t sample) const {
    const double within_bin = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples_);
    const double at = start_ + (static_cast<double>(bin) + within_bin) * step_;
    AxisTaps both;
    if (!(at >= -1 && at <= static_cast<double>(size_)) || size_ == 0) return both;
    const double inside = std::clamp(at, 0.0, static_cast<double>(size_ - 1));
    const auto low = static_cast<std::int64_t>(inside);
    const double fraction = inside - static_cast<double>(low);
    both.add({low, 1 - fraction});
    both.add({std::min(low + 1, size_ - 1), fraction});
    return both;
  }

 private:
  std::int64_t size_;
  double start_;
  double step_ = 0;
  std::int64_t samples_ = 0;
};

// The image of the batch that a region names.
std::int64_t region_image(double image, std::int64_t batch);

}  // namespace tindra
