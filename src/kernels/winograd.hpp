#pragma once

#include <optional>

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

  Tile tile_at(Index index) const;
  Index block_floats() const;
  Rows transformed_inputs(float* block, Index chunk) const;
  void transform_inputs(const Operands& operands, Index block, Index first, Index count, float* inputs) const;
  void multiply(const Operands& operands, Index block, Index panel, float* inputs, float* scratch) const;
  void transform_outputs(const Operands& operands, Index block, Index panel, const float* products) const;
  void convolve_directly(const Operands& operands, const Tile& tile, Index panel) const;

  WinogradProblem problem_;
  WinogradForm form_;
  PackedShape packed_;
  Index tile_rows_;
  Index tile_columns_;
  bool stores_weights_;
  Pieces chunks_;  // Of the input channels.
  Pieces blocks_;  // Of the tiles.
  Index chunk_pitch_;
  Index position_pitch_;

  // With 0, a task takes one block through everything. Otherwise this many blocks' inputs are transformed together,
  // and then each block and panel is a task.
  Index blocks_per_round_ = 0;
};

}  // namespace tindra::kernels
