#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/dense_conv.hpp"
#include "kernels/product/fetch_queue.hpp"
#include "kernels/simd/winograd_transforms.hpp"

namespace tindra::kernels {

// For a kernel that is square in its last two axes, with stride 1 and one dilation along both. Pixels a dilation apart
// make an undilated image of their own, and the layers of a third axis are summed as further channels are.
//
// Works through blocks of tiles: input transform, one matrix product for each position of the tile, output transform.
//
// Transformed weights are up to four times larger. They are transformed once and stored if they are small, or if there
// are tiles enough to hide fetching them. Otherwise each task transforms the plain packed weights as it goes.
//
// It runs under a WinogradGuard.
class Winograd {
 public:
  using Operands = DenseConvOperands;

  // In the form that a cost model expects to be fastest, if any applies.
  static std::optional<Winograd> fastest(const DenseConv& problem);

  // The same with its work split for these threads. Its estimate then depends on them, and so may decide nothing.
  Winograd for_threads(const Threads& threads) const { return {problem_, form_, threads}; }

  WinogradForm form() const { return form_; }
  Demand demand() const;
  double estimated_cycles() const;

  // How many floats of stored weights run() needs: 0 if it transforms them as it goes.
  Index stored_weight_floats() const;
  void transform_and_store(const Threads& threads, const float* packed, float* stored) const;

  // Its lines are rows of tiles. These give the pixels that some of them write, and those that they read.
  Index lines() const { return blocks_.all().end / tile_columns_; }
  Range outputs_of(Range lines) const;
  Range inputs_of(Range lines) const { return problem_.sweep.inputs_of(outputs_of(lines)); }

  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  struct Tile {
    Index plane;  // Through the batch and the output's depth.
    Index row;
    Index column;
    Index top;  // Its first output pixel.
    Index left;
  };

  // One task's part of the products.
  struct Share {
    Range tiles;
    Index panel;
    Index first_row;  // Of the tile's positions.
    Index end_row;
    float* inputs;    // [chunk][position][tile][channel]
    float* products;  // [tile][position][channel]
  };

  Winograd(const DenseConv& problem, WinogradForm form, const Threads& threads);

  Tile tile_at(Index plane, Index row, Index column) const;
  Tile tile_at(Index index) const;
  Tile tile_after(const Tile& tile) const;
  OutputRegion region_of(const Tile& tile) const;
  std::optional<Index> input_plane(const Tile& tile, Index layer) const;
  Index layers() const { return problem_.sweep.depth.kernel; }
  Index transformed_weight_bytes() const;  // Of one group.
  bool suits_largest_tiles() const;
  Index chunks() const { return layers() * chunks_.count(); }
  Index product_floats() const { return blocks_.largest() * tile_pitch_; }
  Index block_floats() const;
  Rows transformed_inputs(float* block, Index chunk) const;
  void transform_inputs(const Operands& operands, Range tiles, Index first_row, float* inputs) const;
  void run_block(const Operands& operands, Range tiles, Range next, float* scratch) const;
  void run_round(const Workspace& workspace, const Operands& operands, const Pieces& all_blocks, Range round) const;
  void multiply_stored(const Operands& operands, const Share& share, FetchQueue* ahead) const;
  void multiply_fresh(const Operands& operands, const Share& share, float* scratch) const;
  FetchQueue pixels_after_inputs(const Operands& operands, Range tiles, Range next) const;
  void transform_outputs(const Operands& operands, Range tiles, Index panel, const float* products) const;

  DenseConv problem_;
  WinogradForm form_;
  PackedShape packed_;
  Index tile_rows_;
  Index tile_columns_;
  bool stores_weights_;
  bool weights_stay_cached_;
  Pieces chunks_;  // Of one layer's input channels.
  Pieces blocks_;  // Of the tiles.
  Index chunk_pitch_;
  Index position_pitch_;
  Index tile_pitch_;
  std::vector<Index> layer_offsets_;  // Within the transformed inputs.

  // With 0, a task takes one block through everything. Otherwise this many blocks' inputs are transformed together,
  // and then each block, panel and group of rows of positions is a task.
  Index blocks_per_round_ = 0;
  Pieces row_groups_;
};

}  // namespace tindra::kernels
