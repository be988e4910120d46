#pragma once

#include "kernels/simd/window_rows.hpp"

namespace tindra::kernels {

void max_pool_row(const WindowRow& row);

// Divides by `line_count` times the taps along the width, of which the padding counts only if `count_padding`.
void average_pool_row(const WindowRow& row, Index line_count, bool count_padding);

}  // namespace tindra::kernels
