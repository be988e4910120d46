#include <algorithm>
#include <cmath>
#include <vector>

#include "base/checked.hpp"
#include "formats/image/image.hpp"

namespace tindra {
namespace {

double catmull_rom(double distance) {
  const double d = std::abs(distance);
  if (d < 1) return (1.5 * d - 2.5) * d * d + 1;
  return d < 2 ? ((-0.5 * d + 2.5) * d - 4) * d + 2 : 0;
}

// The source pixels that one new pixel is made of.
struct Taps {
  std::int64_t first;
  std::vector<float> weights;
};

// Taps that would fall outside the picture are dropped and the rest scaled up, as Pillow does.
Taps taps_for(std::int64_t position, std::int64_t from, std::int64_t to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double spread = std::max(1.0, step);
  const double centre = (static_cast<double>(position) + 0.5) * step;
  const std::int64_t first = std::max<std::int64_t>(0, std::llround(centre - 2 * spread));
  const std::int64_t end = std::min<std::int64_t>(from, std::llround(centre + 2 * spread));
  Taps taps{first, {}};
  float total = 0;
  for (std::int64_t i = first; i < end; ++i) {
    total +=
        taps.weights.emplace_back(static_cast<float>(catmull_rom((static_cast<double>(i) + 0.5 - centre) / spread)));
  }
  for (float& weight : taps.weights) weight /= total;
  return taps;
}

void filter_down_columns(const Image& image, const Taps& taps, std::span<float> scratch, std::span<float> out) {
  std::ranges::fill(out, 0.F);
  std::int64_t y = taps.first;
  for (const float weight : taps.weights) {
    image.read(0, y++, scratch);
    const float* source = scratch.data();
    for (float& sum : out) sum += weight * *source++;
  }
}

void filter_along_row(const float* row, const std::vector<Taps>& columns, int channels, float* out) {
  for (const Taps& taps : columns) {
    for (int channel = 0; channel < channels; ++channel) {
      std::int64_t index = taps.first * channels + channel;
      float sum = 0;
      for (const float weight : taps.weights) {
        sum += weight * row[index];
        index += channels;
      }
      *out++ = sum;
    }
  }
}

}  // namespace

Image resize(const Image& image, std::int64_t width, std::int64_t height, const Threads& threads) {
  Image result = image.blank(width, height);
  std::vector<Taps> columns;
  columns.reserve(width);
  for (std::int64_t x = 0; x < width; ++x) columns.push_back(taps_for(x, image.width(), width));

  constexpr std::int64_t kRowsPerTask = 32;
  threads.run(ceil_div(height, kRowsPerTask), [&](std::int64_t task, int /*thread*/) {
    std::vector<float> scratch(image.width() * image.channels());
    std::vector<float> blended(scratch.size());
    std::vector<float> row(width * image.channels());
    for (std::int64_t y = task * kRowsPerTask; y < std::min(height, (task + 1) * kRowsPerTask); ++y) {
      filter_down_columns(image, taps_for(y, image.height(), height), scratch, blended);
      filter_along_row(blended.data(), columns, image.channels(), row.data());
      result.write(0, y, row);
    }
  });
  return result;
}

}  // namespace tindra
