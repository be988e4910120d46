#include "tools/quantize/smoothing.hpp"

#include <algorithm>
#include <cmath>

namespace tindra::quantizing {
namespace {

// Divisors must leave at most this share of the squared error.
constexpr double kWorthwhileShare = 0.6;

// For each channel, the sum of the squares of the weights that it meets.
std::vector<double> weight_squares(std::span<const Tensor> weights, std::size_t channels) {
  std::vector<double> squares(channels);
  for (const Tensor& matrix : weights) {
    for (std::span<const float> rest = matrix.values<float>(); !rest.empty(); rest = rest.subspan(channels)) {
      for (std::size_t k = 0; k < channels; ++k) squares[k] += static_cast<double>(rest[k]) * rest[k];
    }
  }
  return squares;
}

// Rounding adds noise in proportion to the step. The input's is carried by the weights, and the weights' by the input.
double expected_error(const ChannelMoments& input, std::span<const Tensor> weights, std::span<const double> squares,
                      std::span<const float> divisors) {
  Range range;
  double weight_power = 0;
  double input_power = 0;
  for (std::size_t k = 0; k < divisors.size(); ++k) {
    const double divisor = divisors[k];
    range.include(std::array{input.range(k).low / divisors[k], input.range(k).high / divisors[k]});
    weight_power += squares[k] * divisor * divisor;
    input_power += input.mean_square(k) / (divisor * divisor);
  }
  double error = std::pow(Grid::over(range).scale, 2) * weight_power;
  for (const Tensor& matrix : weights) {
    const std::size_t taps = matrix.shape()[1] / divisors.size();
    for (std::span<const float> rest = matrix.values<float>(); !rest.empty();) {
      float largest = 0;
      for (std::size_t tap = 0; tap < taps; ++tap, rest = rest.subspan(divisors.size())) {
        for (std::size_t k = 0; k < divisors.size(); ++k) largest = std::max(largest, std::abs(rest[k]) * divisors[k]);
      }
      error += std::pow(largest / 127.0, 2) * input_power * static_cast<double>(taps);
    }
  }
  return error;
}

}  // namespace

std::vector<float> choose_divisors(const ChannelMoments& input, const Graph& graph,
                                   std::span<const Layer* const> readers) {
  const std::size_t channels = input.count();
  if (channels == 0) return {};
  std::vector<Tensor> weights;
  weights.reserve(readers.size());
  for (const Layer* layer : readers) weights.push_back(columns_of(graph, *layer));
  const std::vector<double> squares = weight_squares(weights, channels);
  std::vector<float> sizes(channels);
  for (std::size_t k = 0; k < channels; ++k) sizes[k] = input.range(k).magnitude();
  // A channel that calibration found quiet may not be so on other inputs, so none counts as less than a usual one.
  std::vector<float> sorted = sizes;
  std::ranges::sort(sorted);
  const float usual = std::max(sorted[channels / 2], sorted.back() * 1e-3F);
  const double faint = std::ranges::max(squares) * 1e-4;
  if (usual == 0 || faint == 0) return {};

  std::vector<float> best;
  double least = kWorthwhileShare * expected_error(input, weights, squares, std::vector<float>(channels, 1));
  for (const double strength : {0.35, 0.5, 0.65, 0.8}) {
    std::vector<float> divisors(channels);
    for (std::size_t k = 0; k < channels; ++k) {
      const double weight = std::sqrt(std::max(squares[k], faint) / faint) / 100;
      divisors[k] =
          static_cast<float>(std::pow(std::max(sizes[k] / usual, 1.0F), strength) / std::pow(weight, 1 - strength));
    }
    if (const double error = expected_error(input, weights, squares, divisors); error < least) {
      least = error;
      best = std::move(divisors);
    }
  }
  return best;
}

}  // namespace tindra::quantizing
