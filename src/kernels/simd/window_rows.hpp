#pragma once

#include <span>

#include "kernels/epilogue.hpp"
#include "kernels/window.hpp"

// One output row of a sliding window over channels-last pixels, with vectors running along the channels.

namespace tindra::kernels {

// Output pixels at a time. With the seven weights of the widest unrolled kernel and one input they fill 15 registers.
inline constexpr int kWindowRun = 7;

// An input row under the window, and for a convolution the weights of its taps, one row of channels for each.
struct WindowLine {
  const float* pixels;
  const float* weights;
};

struct WindowRow {
  std::span<const WindowLine> lines;  // Without those that lie in the padding.
  Index pitch = 0;                    // Between input pixels.
  Sweep width;
  Index first = 0;  // The output pixels to compute; `out` and the epilogue's residual start at pixel 0.
  Index end = 0;
  Index channels = 0;
  Rows out;
};

void max_pool_row(const WindowRow& row);

// Divides by `line_count` times the taps along the width, of which the padding counts only if `count_padding`.
void average_pool_row(const WindowRow& row, Index line_count, bool count_padding);

// Each output channel reads the `group_size` input channels of its group: 1 for a depthwise convolution, or another
// divisor of the lanes. A tap has `group_size` rows of weights, `weight_pitch` apart and padded to whole vectors.
void channelwise_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue);

}  // namespace tindra::kernels
