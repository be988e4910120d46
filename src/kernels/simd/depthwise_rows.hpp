#pragma once

#include "kernels/simd/window_rows.hpp"

namespace tindra::kernels {

// Each tap has a row of weights, `weight_pitch` apart and padded to whole vectors.
void depthwise_conv_row(const WindowRow& row, Index weight_pitch, const Epilogue& epilogue);

}  // namespace tindra::kernels
