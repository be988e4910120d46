#pragma once

#include <optional>

#include "kernels/fetch_queue.hpp"
#include "kernels/packed_matrix.hpp"
#include "kernels/simd/winograd_transforms.hpp"
#include "kernels/window.hpp"

namespace tindra::kernels {

// A dense two-dimensional convolution with a square kernel, stride 1 and no dilation, on channels-last images.
struct WinogradProblem {
  ImageSweep sweep;
  Index in_channels = 0;
  Index out_channels = 0;
};

// The form that a cost model expects to be fastest, or none if that is direct convolution.
std::optional<WinogradForm> choose_winograd(const WinogradProblem& problem);

// Works through blocks of tiles: input transform, one matrix product for each position of the tile, output transform.
//
// Transformed weights are up to four times larger. Small ones are transformed once and stored. Large ones would then
// stream from memory more slowly than they are used, so each task transforms the plain packed weights as it goes.
class Winograd {
 public:
  Winograd(const WinogradProblem& problem, WinogradForm form);

  Demand demand() const;
  double estimated_cycles() const;

  // How many floats of stored weights run() needs: 0 if it transforms them as it goes.
  Index stored_weight_floats() const;
  void transform_and_store(const Threads& threads, const float* packed, float* stored) const;

  struct Operands {
    ConstRows input;
    const float* packed = nullptr;  // The weights as direct convolution has them: depth [tap][channel].
    const float* stored = nullptr;
    Rows output;
    Epilogue epilogue;
  };
  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  struct Tile {
    Index image;
    Index top;
    Index left;
  };

  // One task's part of the products.
  struct Share {
    Index block;
    Index panel;
    Index first_row;  // Of the tile's positions.
    Index end_row;
    float* inputs;    // [chunk][position][tile][channel]
    float* products;  // [tile][position][channel]
  };

  Tile tile_at(Index index) const;
  Index product_floats() const { return blocks_.largest() * tile_pitch_; }
  Index block_floats() const;
  Rows transformed_inputs(float* block, Index chunk) const;
  void transform_inputs(const Operands& operands, Index block, Index first, Index count, float* inputs) const;
  void run_round(const Workspace& workspace, const Operands& operands, Index first_block, Index blocks) const;
  void multiply_stored(const Operands& operands, const Share& share, FetchQueue* ahead) const;
  void multiply_fresh(const Operands& operands, const Share& share, float* scratch) const;
  FetchQueue pixels_after_inputs(const Operands& operands, Index block) const;
  void transform_outputs(const Operands& operands, Index block, Index panel, const float* products) const;
  void convolve_directly(const Operands& operands, const Tile& tile, Index panel) const;

  WinogradProblem problem_;
  WinogradForm form_;
  PackedShape packed_;
  Index tile_rows_;
  Index tile_columns_;
  bool stores_weights_;
  bool weights_stay_cached_;
  Pieces chunks_;  // Of the input channels.
  Pieces blocks_;  // Of the tiles.
  Index chunk_pitch_;
  Index position_pitch_;
  Index tile_pitch_;

  // With 0, a task takes one block through everything. Otherwise this many blocks' inputs are transformed together,
  // and then each block, panel and group of rows of positions is a task.
  Index blocks_per_round_ = 0;
  Pieces row_groups_;
};

}  // namespace tindra::kernels
