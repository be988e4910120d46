#pragma once

#include "kernels/conv/window.hpp"
#include "kernels/simd/byte_products.hpp"

// Depthwise convolution by the dot products of byte_products.hpp. A word holds one channel of four lines of the window,
// so a 3 x 3 window takes three steps where floats take nine.

namespace tindra::kernels {

inline constexpr Index kDepthwiseBand = 64;  // Channels at a time.
inline constexpr Index kDepthwiseRun = 8;    // The most output pixels at a time.

struct ByteDepthwiseRow {
  ByteDot dot = ByteDot::kQuads;  // That, or kPairs on x86.

  // The input rows under the window, a multiple of four. Null stands for padding.
  std::span<const std::uint8_t* const> lines;
  Index pitch = 0;  // Between input pixels.
  ByteGrid grid;
  Sweep width;
  Index first = 0;  // The output pixels to compute.
  Index end = 0;
  Index channels = 0;  // A multiple of four.

  // A row of words for each four lines and each tap along the width, and then one of the channels' sums of weights.
  RowsOf<const std::int32_t> weights;

  Rows sums;  // They are int32. There is room for whole runs and whole vectors.
  float* scratch = nullptr;
};

inline Index depthwise_scratch_floats(const Sweep& width, Index outputs, Index lines) {
  const Index inputs = (outputs + kDepthwiseRun - 1) * width.stride + (width.kernel - 1) * width.dilation + 1;
  return lines / kWordBytes * inputs * kDepthwiseBand;
}

void byte_depthwise_row(const ByteDepthwiseRow& row);

}  // namespace tindra::kernels
