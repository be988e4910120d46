#pragma once

#include <string>

#include "backends/step.hpp"
#include "ops/nn/window.hpp"

// A convolution as a matrix product, for floats and bytes alike. With the padding written out, every window is the same
// few runs of memory, and no table of pointers is needed.

namespace tindra::cpu {

// How far past the input's end the last window reaches.
Index padding_read_after(const WindowAxis& axis);

// The loops over an input that needs no padding: one step for each output pixel, and one for each tap.
struct WindowWalks {
  Walk outputs;
  Walk taps;
};
WindowWalks walks_over(const RowsView& input, const Window& window);

// Where the runs of a window start. Taps of `depth` elements that follow one another in memory make one longer run,
// which matters with few channels.
std::vector<Index> segments_of(Walk taps, Index depth);

std::string conv_name(const Window& window, std::string_view method);  // "conv 3x3 stride 2x2 direct"

}  // namespace tindra::cpu
