#pragma once

#include <optional>

#include "kernels/conv/dense_conv.hpp"
#include "kernels/product/fetch_queue.hpp"
#include "kernels/simd/winograd_transforms.hpp"

namespace tindra::kernels {

// Winograd along one axis, with the other summed directly. It takes what square tiles cannot or should not: strides,
// long and one-dimensional kernels, and layers with so few channels that transforms would outweigh the products.
//
// The kernel's taps along that axis are dealt into parts of two to five, each a stride apart, so that every part is a
// plain convolution of its own. The parts are summed as further channels are: a 7-tap kernel with stride 2 has two, of
// 4 taps and of 3 and a zero.
//
// It runs under a WinogradGuard.
class LineWinograd {
 public:
  using Operands = DenseConvOperands;

  // Along the axis and with the parts that a cost model expects to be fastest, if any applies.
  static std::optional<LineWinograd> fastest(const DenseConv& problem);

  // The same with its work split for these threads. Its estimate then depends on them, and so may decide nothing.
  LineWinograd for_threads(const Threads& threads) const { return {problem_, is_vertical_, form_.kernel, threads}; }

  WinogradForm form() const { return form_; }
  bool is_vertical() const { return is_vertical_; }
  Demand demand() const;
  double estimated_cycles() const;

  Index stored_weight_floats() const { return stored_.size(); }
  void transform_and_store(const Threads& threads, const float* packed, float* stored) const;

  // Its lines are its blocks. These give the pixels that some of them write, and those that they read.
  Index lines() const { return blocks(); }
  Range outputs_of(Range lines) const;
  Range inputs_of(Range lines) const;

  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  // A rectangle of tiles in one image.
  struct Block {
    Index image;
    Index first_line;
    Index lines;
    Index first_tile;
    Index tiles;
  };

  LineWinograd(const DenseConv& problem, bool is_vertical, Index taps_per_part, const Threads& threads);

  Index blocks() const { return problem_.sweep.batch * bands_.count() * strips_.count(); }
  Block block_at(Index index) const;
  Index input_lines(Index lines) const { return (lines - 1) * across_.stride + across_.kernel; }
  Index first_tap(Index part) const;
  Index first_output(Index tile) const { return along_.first_of_tile(tile, form_.outputs); }
  Index pixel_at(Index image, Index line, Index position, Index Sweep::* size) const;
  void run_group(const Workspace& workspace, const Operands& operands) const;
  OutputRegion region_of(const Block& block, Index tile) const;
  void transform_inputs(const Operands& operands, const Block& block, float* inputs) const;
  FetchQueue outputs_to_fetch(const Operands& operands, const Block& block, Index panels) const;
  void transform_outputs(const Operands& operands, const Block& block, Index panel, ConstRows products) const;

  DenseConv problem_;
  bool is_vertical_;
  Sweep along_;
  Sweep across_;
  WinogradForm form_;
  Index phases_;
  Index parts_;
  Index depth_;         // Of one position's product: [tap across][part][channel].
  PackedShape stored_;  // Depth [position][depth_].
  Pieces bands_;   // Of the output's lines. The guard judges a band's together, so no thread count may change them.
  Pieces strips_;  // Of a line's tiles.
  Pieces panel_groups_;

  // Transformed inputs lie [position][tile][line][part][channel], so that a window's lines follow one another.
  Index tile_pitch_;
  Index position_pitch_;
};

}  // namespace tindra::kernels
