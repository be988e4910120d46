#pragma once

#include <algorithm>
#include <utility>

#include "kernels/work.hpp"

namespace tindra::kernels {

// How a convolution's or a pool's window moves along one axis.
struct Sweep {
  Index input = 1;
  Index output = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_before = 0;
  Index pad_after = 0;

  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad_before == 0 && output == input; }
  Index source(Index position, Index tap) const { return position * stride - pad_before + tap * dilation; }

  // With stride 1, `size` outputs a dilation apart make a tile, and so that many tiles interleave.
  Index tiles(Index size) const {
    return output / (size * dilation) * dilation + std::min(output % (size * dilation), dilation);
  }
  Index first_of_tile(Index tile, Index size) const {
    return dilation == 1 ? tile * size : tile / dilation * dilation * size + tile % dilation;
  }

  // The taps of one output position that read from [lowest, end), as a half-open range.
  std::pair<Index, Index> taps_within(Index position, Index lowest, Index end) const {
    const auto taps_before = [&](Index limit) {
      const Index distance = std::max<Index>(limit - source(position, 0), 0);
      return std::min(kernel, dilation == 1 ? distance : (distance + dilation - 1) / dilation);
    };
    return {taps_before(lowest), taps_before(end)};
  }
  std::pair<Index, Index> taps_inside(Index position) const { return taps_within(position, 0, input); }
};

// Channels-last images: pixels `pitch` floats apart, in row-major order over batch, depth, height and width.
// Fewer spatial axes leave the outer ones at size 1.
struct ImageSweep {
  Index batch = 1;
  Sweep depth;
  Sweep height;
  Sweep width;

  Index input_pixels() const { return batch * depth.input * height.input * width.input; }
  Index output_rows() const { return batch * depth.output * height.output; }
  Index output_pixels() const { return output_rows() * width.output; }
  Index taps() const { return depth.kernel * height.kernel * width.kernel; }

  // The input pixels from the first that these output pixels read to the last, as a Reach may give them.
  Range inputs_of(Range outputs) const;

  // Calls visit(input row, line of the window) for each line of an output row's window that lies inside the input.
  template <class Visit>
  void for_each_line(Index row, const Visit& visit) const {
    const Index y = row % height.output;
    const Index z = row / height.output % depth.output;
    const Index image = row / height.output / depth.output;
    const auto [first_plane, end_plane] = depth.taps_inside(z);
    const auto [first_line, end_line] = height.taps_inside(y);
    for (Index i = first_plane; i < end_plane; ++i) {
      for (Index j = first_line; j < end_line; ++j)
        visit((image * depth.input + depth.source(z, i)) * height.input + height.source(y, j), i * height.kernel + j);
    }
  }

  // How many there are together with those in the padding.
  Index padded_lines(Index row) const {
    const auto padded_taps = [](const Sweep& axis, Index position) {
      return axis.taps_within(position, 0, axis.input + axis.pad_after).second;
    };
    return padded_taps(depth, row / height.output % depth.output) * padded_taps(height, row % height.output);
  }
};

}  // namespace tindra::kernels
