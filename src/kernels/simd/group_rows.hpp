#pragma once

#include "kernels/simd/window_rows.hpp"

namespace tindra::kernels {

inline constexpr Index kLargestWindowGroup = 32;

// A convolution in which each output channel reads the `group_size` input channels of its group: a power of two. A
// line's weights are [group member][tap][lane], and each channel has `weight_pitch` of them in all its lines.
void grouped_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue);

}  // namespace tindra::kernels
