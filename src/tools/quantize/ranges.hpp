#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace tindra::quantizing {

// The finite values that a tensor has taken. It always includes 0.
struct Range {
  float low = 0;
  float high = 0;

  void include(std::span<const float> values);
  float magnitude() const { return high > -low ? high : -low; }
};

// The 256 values that a uint8 stands for: (code - zero_point) * scale.
struct Grid {
  float scale = 1;
  std::uint8_t zero_point = 0;

  static Grid over(Range range);
  float highest() const { return static_cast<float>(255 - zero_point) * scale; }
};

class Histogram {
 public:
  explicit Histogram(Range range) : range_(range) {}

  void add(std::span<const float> values);

  // The grid with the least squared error: one that clips rare values has finer steps for all the others. What
  // clipping does counts `clipping_weight` times.
  Grid best_grid(double clipping_weight) const;

 private:
  static constexpr int kBins = 2048;

  double squared_error(Range kept, double clipping_weight) const;

  Range range_;
  std::array<std::int64_t, kBins> counts_{};
};

}  // namespace tindra::quantizing
