#pragma once

#include "kernels/simd/window_rows.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// How the weights of a convolution with small groups lie, once SlidingWindow has packed them.
class ChannelwiseWeights {
 public:
  ChannelwiseWeights(const ImageSweep& sweep, Index channels, Index group_size);

  Index group_size() const { return group_size_; }

  // Those of one line of the window, from a channel on that starts a vector and a group. Null for a pool.
  const float* of_line(const float* packed, Index line, Index channel) const {
    return packed != nullptr ? packed + line * line_floats_ + channel * (group_size_ == 1 ? 1 : pitch_) : nullptr;
  }

  void convolve(const WindowRow& row, const Epilogue& epilogue) const;

 private:
  Index group_size_;
  Index pitch_;
  Index line_floats_;
};

// Pooling, and convolution whose groups are too small for a matrix product, on channels-last images. Its lines are
// the rows of the output.
class SlidingWindow {
 public:
  SlidingWindow(const Threads& threads, const ImageSweep& sweep, Index channels, Index group_size = 1);

  Demand demand() const;
  void max_pool(const Workspace& workspace, ConstRows in, Rows out) const;
  void average_pool(const Workspace& workspace, ConstRows in, Rows out, bool count_padding) const;
  void convolve(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                const Epilogue& epilogue) const;

  // Whether convolve() should take groups with this many channels in and out, and this many taps along the width.
  static bool takes_groups_of(Index size, Index taps);

  // From ONNX's [channel][group member][tap] to what depthwise_conv_row or grouped_conv_row reads.
  static Index packed_floats(Index channels, Index group_size, Index taps);
  static void pack(const float* weights, Index channels, Index group_size, Index taps, Index line_taps, float* packed);

 private:
  // `padded_lines` counts the window's lines in the padding too. The rest says where the output row starts.
  using RowKernel = FunctionRef<void(const WindowRow& row, Index padded_lines, Index pixel, Index channel)>;
  void for_each_row(const Workspace& workspace, ConstRows in, const float* weights, Rows out, RowKernel kernel) const;

  ImageSweep sweep_;
  Index channels_;
  ChannelwiseWeights weights_;
  Pieces rows_;
  Pieces columns_;  // These two have more than one piece only if there are too few rows.
  Pieces bands_;    // Of the channels.
};

}  // namespace tindra::kernels
