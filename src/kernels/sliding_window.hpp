#pragma once

#include "kernels/simd/window_rows.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// Pooling, and convolution whose groups are too small for a matrix product, on channels-last images.
class SlidingWindow {
 public:
  SlidingWindow(const ImageSweep& sweep, Index channels, Index group_size = 1);

  Demand demand() const;
  void max_pool(const Workspace& workspace, ConstRows in, Rows out) const;
  void average_pool(const Workspace& workspace, ConstRows in, Rows out, bool count_padding) const;
  void convolve(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                const Epilogue& epilogue) const;

  // Whether convolve() takes groups with this many channels in and out. One that fills a vector suits a product better.
  static bool takes_groups_of(Index size) {
    return size > 0 && (tile_shape().lanes / 2) % size == 0 && size < tile_shape().lanes;
  }

  // From ONNX's [channel][group member][tap] to [tap][group member][channel], each row padded to whole vectors.
  static Index packed_floats(Index channels, Index group_size, Index taps);
  static void pack(const float* weights, Index channels, Index group_size, Index taps, float* packed);

 private:
  // `padded_lines` counts the window's lines in the padding too, and `first_pixel` is the output row's.
  using RowKernel = FunctionRef<void(const WindowRow& row, Index padded_lines, Index first_pixel)>;
  void for_each_row(const Workspace& workspace, ConstRows in, const float* weights, Rows out, RowKernel kernel) const;

  ImageSweep sweep_;
  Index channels_;
  Index group_size_;
  Index weight_pitch_;
  Pieces rows_;
  Pieces columns_;  // More than one only if there are too few rows.
};

}  // namespace tindra::kernels
