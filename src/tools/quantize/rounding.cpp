#include "tools/quantize/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/checked.hpp"
#include "tensor/half.hpp"
#include "tools/quantize/quads.hpp"

namespace tindra::quantizing {
namespace {

constexpr float kLargestPair = 128;
constexpr float kLeastScale = 1e-12F;

// Columns are rounded side by side, this many at a time.
constexpr std::int64_t kPanel = 32;
using PanelRow = std::array<Quad, kPanel / 4>;

std::pair<float, float> limits_of(Codes codes) {
  if (codes == Codes::kNibbles) return {-8, 7};
  return codes == Codes::kSafeAlone ? std::pair<float, float>(-64, 64) : std::pair<float, float>(-127, 127);
}

float byte_scale(std::span<const float> weights, Codes codes) {
  float largest = 0;
  for (const float w : weights) largest = std::max(largest, std::abs(w));
  float largest_pair = 0;
  for (std::size_t k = 1; codes == Codes::kSafePairs && k < weights.size(); k += 2)
    largest_pair = std::max(largest_pair, std::abs(weights[k - 1] / kLargestPair + weights[k] / kLargestPair));
  return std::max(largest / limits_of(codes).second, largest_pair);
}

// With so few steps, a scale that clips the largest weight often serves the others better. Each trial's codes get the
// scale that fits them best, and the trial with the least weighted error wins.
float nibble_scale(std::span<const float> weights, std::span<const float> importance) {
  const float extreme = std::ranges::max(weights, {}, [](float w) { return std::abs(w); });
  if (std::abs(extreme) < kLeastScale) return 0;
  float best = extreme / -8;
  float best_fit = 0;
  for (const float code_of_extreme : {-8.0F, -7.0F, -7.33F, -7.67F, -8.33F, -8.67F, -9.0F, -9.5F, 7.0F, 7.5F}) {
    const float factor = code_of_extreme / extreme;
    Quad products{};
    Quad squares{};
    for (std::size_t k = 0; k + 4 <= weights.size(); k += 4) {
      const Quad w = load_quad(&weights[k]);
      const Quad code = nearest_within(w * factor, splat(-8), splat(7));
      const Quad weighted = importance.empty() ? code : code * load_quad(&importance[k]);
      products += weighted * w;
      squares += weighted * code;
    }
    const float scale = sum_of(products) / sum_of(squares);
    if (const float fit = scale * sum_of(products); fit > best_fit && std::isfinite(fit)) {
      best_fit = fit;
      best = scale;
    }
  }
  return best;
}

Tensor choose_scales(const Tensor& weights, const RoundingOptions& options, const Threads& threads) {
  const std::int64_t columns = weights.shape()[0];
  const std::int64_t depth = weights.shape()[1];
  const std::int64_t block = options.block > 0 ? options.block : depth;
  const std::int64_t blocks = ceil_div(depth, block);
  Tensor scales(DType::kFloat32, {columns, blocks});
  const std::span<const float> all = weights.values<float>();
  float* const out = scales.mutable_data<float>();
  threads.run(columns, [&](std::int64_t column, int) {
    const float least = std::max(options.least_scales.empty() ? 0 : options.least_scales[column], kLeastScale);
    for (std::int64_t i = 0; i < blocks; ++i) {
      const std::span<const float> part = all.subspan(column * depth + i * block, std::min(block, depth - i * block));
      const auto importance = options.importance.subspan(options.importance.empty() ? 0 : i * block);
      out[column * blocks + i] = options.codes == Codes::kNibbles ? nibble_scale(part, importance)
                                                                  : std::max(byte_scale(part, options.codes), least);
    }
  });
  return scales;
}

// Rounds the scales to float16, if the largest is well within its range. The smallest then hardly matter.
bool fit_to_float16(Tensor& scales) {
  Range range;
  range.include(scales.values<float>());
  if (range.magnitude() < 1e-4F || range.magnitude() > 6e4F) return false;
  for (float& scale : std::span(scales.mutable_data<float>(), scales.size()))
    scale = half_to_float(float_to_half(scale));
  return true;
}

// Rows `first` on of a matrix, as many as a panel holds, with each one in a lane. Missing ones are zeros.
std::vector<PanelRow> panel_of(const Tensor& matrix, std::int64_t first) {
  const std::int64_t length = matrix.shape()[1];
  std::vector<PanelRow> panel(length);
  for (std::int64_t lane = 0; lane < std::min(kPanel, matrix.shape()[0] - first); ++lane) {
    const float* const from = matrix.data<float>() + (first + lane) * length;
    for (std::int64_t k = 0; k < length; ++k) panel[k][lane / 4][lane % 4] = from[k];
  }
  return panel;
}

PanelRow with_earlier_errors(PanelRow sums, const float* shares, std::span<const PanelRow> errors) {
  for (const PanelRow& error : errors) {
    const Quad share = splat(*shares++);
#pragma GCC unroll 8
    for (std::size_t q = 0; q < sums.size(); ++q) sums[q] += share * error[q];
  }
  return sums;
}

void round_panel(const Tensor& matrix, std::int64_t first, const RoundingOptions& options, RoundedWeights& result) {
  const std::int64_t depth = matrix.shape()[1];
  const std::vector<PanelRow> weights = panel_of(matrix, first);
  const std::vector<PanelRow> scales = panel_of(result.scales, first);
  const auto [lowest, highest] = limits_of(options.codes);
  std::vector<PanelRow> codes(depth + 1);  // Zeros until they are chosen, and the last weight's partner.
  std::vector<PanelRow> errors(depth);
  for (const Feedback& feedback : options.feedback) {
    for (std::size_t i = 0; i < feedback.order.size(); ++i) {
      const std::int64_t k = feedback.order[i];
      const PanelRow& scale = scales[options.block > 0 ? k / options.block : 0];
      const PanelRow wanted = feedback.shares.empty()
                                  ? weights[k]
                                  : with_earlier_errors(weights[k], feedback.shares_of(i), std::span(errors).first(i));
      for (std::size_t q = 0; q < wanted.size(); ++q) {
        const Quad partner = options.codes == Codes::kSafePairs ? codes[k ^ 1][q] : Quad{};
        const Quad steps = scale[q] != 0 ? wanted[q] / scale[q] : Quad{};
        codes[k][q] = nearest_within(steps, greater(splat(lowest), -kLargestPair - partner),
                                     lesser(splat(highest), kLargestPair - partner));
        errors[i][q] = weights[k][q] - codes[k][q] * scale[q];
      }
    }
  }
  for (std::int64_t lane = 0; lane < std::min(kPanel, matrix.shape()[0] - first); ++lane) {
    std::int8_t* const to = result.codes.mutable_data<std::int8_t>() + (first + lane) * depth;
    for (std::int64_t k = 0; k < depth; ++k) to[k] = static_cast<std::int8_t>(codes[k][lane / 4][lane % 4]);
  }
}

}  // namespace

RoundedWeights round_weights(const Tensor& weights, const RoundingOptions& options, const Threads& threads) {
  RoundedWeights result{Tensor(DType::kInt8, weights.shape()), choose_scales(weights, options, threads)};
  result.scales_fit_float16 = options.block > 0 && fit_to_float16(result.scales);
  const Feedback plain = no_feedback(0, weights.shape()[1]);
  RoundingOptions completed = options;
  if (options.feedback.empty()) completed.feedback = {&plain, 1};
  threads.run(ceil_div(weights.shape()[0], kPanel),
              [&](std::int64_t panel, int) { round_panel(weights, panel * kPanel, completed, result); });
  return result;
}

}  // namespace tindra::quantizing
