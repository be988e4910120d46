#pragma once

#include "kernels/byte_grid.hpp"
#include "kernels/conv/sliding_window.hpp"

namespace tindra::kernels {

// SlidingWindow for channels-last images of bytes. A maximum is taken of the bytes themselves. For the rest, a task
// widens a few short lines at a time into the first-level cache, less their zero point, and the float kernels sum
// those. Its lines are the rows of the output.
class ByteWindow {
 public:
  // A float holds a sum exactly if the sizes of its weights add up to no more.
  static constexpr Index kLargestSumOfWeights = (1 << 24) / 255;

  ByteWindow(const Threads& threads, const ImageSweep& sweep, Index channels, Index group_size = 1);

  Demand demand() const;
  Demand max_pool_demand() const;
  void max_pool(const Workspace& workspace, ConstByteRows in, bool is_signed, ByteRows out) const;

  // For both, the epilogue has the scale of `in`. The weights are whole numbers, packed by SlidingWindow.
  void average_pool(const Workspace& workspace, const GridRows& in, bool count_padding,
                    const SumsEpilogue& epilogue) const;
  void convolve(const Workspace& workspace, const GridRows& in, const float* weights,
                const SumsEpilogue& epilogue) const;

 private:
  // Output rows, columns and channels that one thread does together.
  struct Block {
    Index first_row;
    Index end_row;
    Index first_column;
    Index end_column;
    Index channel;
    Index channels;
  };
  using RowKernel = FunctionRef<void(const WindowRow& row, Index padded_lines)>;

  Index blocks(const Pieces& rows) const { return rows.count() * columns_.count() * bands_.count(); }
  Index widest_input() const;
  Index widened_pitch() const { return round_up(bands_.largest(), kMaxLanes); }
  void for_each_block(const Workspace& workspace, FunctionRef<void(const Block&, float* scratch)> visit) const;
  void sum_block(const Block& block, const GridRows& in, const float* weights, const SumsEpilogue& epilogue,
                 float* scratch, RowKernel kernel) const;

  ImageSweep sweep_;
  Index channels_;
  ChannelwiseWeights weights_;
  Index lines_;  // Under one window.
  Pieces rows_;
  Pieces columns_;
  Pieces bands_;
  Pieces tasks_;  // Of the blocks.
};

}  // namespace tindra::kernels
