#include "tools/report/pictures.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kShortestPictureSide = 16;
constexpr std::int64_t kLongestSideShown = 768;

struct PictureAxes {
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  bool channels_last;
};

std::optional<PictureAxes> picture_axes(const Shape& shape) {
  if (shape.size() != 4 || shape[0] == 0) return std::nullopt;
  for (const PictureAxes axes :
       {PictureAxes{shape[1], shape[2], shape[3], false}, {shape[3], shape[1], shape[2], true}}) {
    if ((axes.channels == 1 || axes.channels == 3) && std::min(axes.height, axes.width) >= kShortestPictureSide)
      return axes;
  }
  return std::nullopt;
}

// Interleaved.
std::vector<double> middle_of(const Tensor& tensor, const PictureAxes& axes, std::int64_t height, std::int64_t width) {
  const std::vector<double> all = to_doubles(tensor.part(0, {axes.channels * axes.height * axes.width}));
  std::vector<double> samples;
  samples.reserve(axes.channels * height * width);
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      const std::int64_t pixel = (y + (axes.height - height) / 2) * axes.width + x + (axes.width - width) / 2;
      for (std::int64_t c = 0; c < axes.channels; ++c) {
        samples.push_back(all[axes.channels_last ? pixel * axes.channels + c : c * axes.height * axes.width + pixel]);
      }
    }
  }
  return samples;
}

std::pair<double, double> finite_range(std::span<const double> samples) {
  std::pair<double, double> range = {HUGE_VAL, -HUGE_VAL};
  for (const double sample : samples) {
    if (std::isfinite(sample)) range = {std::min(range.first, sample), std::max(range.second, sample)};
  }
  return range.first <= range.second ? range : std::pair(0.0, 0.0);
}

// Each sample becomes a byte. Padding is left out, which atob() allows.
std::string to_base64(std::span<const double> samples, double black, double white) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  unsigned bits = 0;
  unsigned count = 0;
  for (const double sample : samples) {
    const double level = white > black ? (sample - black) / (white - black) : 0;
    bits = bits << 8U | static_cast<unsigned>(std::lround(255 * (std::isnan(level) ? 1 : std::clamp(level, 0.0, 1.0))));
    for (count += 8; count >= 6; count -= 6) text += kDigits[bits >> (count - 6) & 63U];
  }
  if (count > 0) text += kDigits[bits << (6 - count) & 63U];
  return text;
}

}  // namespace

Json picture_data(const std::string& name, const Tensor& actual, const Tensor& expected) {
  const std::optional<PictureAxes> axes = picture_axes(actual.shape());
  const auto has_levels = [](const Tensor& tensor) { return is_float(tensor.type()) || is_integer(tensor.type()); };
  if (!axes || actual.shape() != expected.shape() || !has_levels(actual) || !has_levels(expected)) return nullptr;
  const std::int64_t height = std::min(axes->height, kLongestSideShown);
  const std::int64_t width = std::min(axes->width, kLongestSideShown);
  const std::vector<double> got = middle_of(actual, *axes, height, width);
  const std::vector<double> wanted = middle_of(expected, *axes, height, width);
  std::vector<double> errors(height * width);
  for (std::size_t i = 0; i < got.size(); ++i) {
    double& error = errors[i / axes->channels];
    error = std::max(error, std::abs(got[i] - wanted[i]));
  }
  auto [black, white] = finite_range(wanted);
  // A photo overshoots 0 and 1 a little at its edges, and stretching it to fit would make it grey.
  if (black > -0.25 && white > 0.5 && white < 1.25) std::tie(black, white) = std::pair(0.0, 1.0);
  const double largest_error = finite_range(errors).second;
  return {{"name", name},
          {"width", width},
          {"height", height},
          {"channels", axes->channels},
          {"actual", to_base64(got, black, white)},
          {"expected", to_base64(wanted, black, white)},
          {"errors", to_base64(errors, 0, largest_error)},
          {"largest_error", largest_error}};
}

}  // namespace tindra
