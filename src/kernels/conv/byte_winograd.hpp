#pragma once

#include <optional>

#include "kernels/product/byte_matrix.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// A 3 x 3 convolution of bytes with stride 1, by Winograd's F(2,3). The transformed inputs and weights fit in 16 bits,
// so the sums are exactly the direct ones. It takes 16 multiplications for 36, which pays only where the processor has
// no single instruction for four bytes.
class ByteWinograd {
 public:
  // For an output of this size, if it is clearly faster than ByteGemm with those weights, which have so many extra
  // steps for each ordinary one.
  static std::optional<ByteWinograd> if_faster(const ByteShape& weights, double extra_steps, Index batch, Index height,
                                               Index width);

  void split_for(const Threads& threads);

  Index stored_halves() const;
  void transform_and_store(const Threads& threads, const PackedBytes& packed, std::int16_t* stored) const;

  // The input must be dense, and padded to these sizes.
  Index padded_height() const { return 2 * tiles_down_ + 2; }
  Index padded_width() const { return 2 * tiles_across_ + 2; }

  // Its lines are rows of tiles. These give the pixels that some of them write, and the padded ones that they read.
  Index lines() const { return blocks_.all().end / tiles_across_; }
  Range outputs_of(Range lines) const;
  Range inputs_of(Range lines) const;

  Demand demand() const;
  void run(const Workspace& workspace, const std::uint8_t* in, std::int32_t zero_point, const std::int16_t* stored,
           const SumsEpilogue& epilogue) const;

 private:
  ByteWinograd(const ByteShape& weights, Index batch, Index height, Index width);

  Index channels() const { return weights_.depth(); }
  Index position_floats() const;  // Of the transformed inputs of one block.
  void transform_inputs(const std::uint8_t* in, std::int32_t zero_point, Range tiles, Rows transformed) const;
  void multiply_panel(ConstRows transformed, Index tiles, const std::int16_t* stored, Index panel, Rows products) const;
  void finish_tiles(const SumsEpilogue& epilogue, Range tiles, Index column, Index columns, Rows upper,
                    Rows lower) const;

  ByteShape weights_;
  Index height_;
  Index width_;
  Index tiles_down_;
  Index tiles_across_;
  Pieces blocks_;  // Of the tiles of all images.
  Pieces panel_groups_;
};

}  // namespace tindra::kernels
