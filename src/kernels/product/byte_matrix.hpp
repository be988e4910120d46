#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.hpp"
#include "kernels/simd/byte_packing.hpp"

// Matrices of 8-bit weights as ByteGemm reads them: signed bytes, one panel of columns after another.

namespace tindra::kernels {

class ByteShape {
 public:
  ByteShape() = default;

  // `matrices` of `columns` each. The depth is in `segments` of `depth`, and each is padded to whole steps with zeros.
  ByteShape(ByteDot dot, Index matrices, Index columns, Index segments, Index depth);

  ByteDot dot() const { return dot_; }
  const TileShape& tile() const { return tile_; }
  Index matrices() const { return matrices_; }
  Index columns() const { return columns_; }
  Index segments() const { return segments_; }
  Index depth() const { return depth_; }
  Index padded_depth() const { return round_up(depth_, steps_at_once(dot_) * kWordBytes); }
  Index steps() const { return segments_ * padded_depth() / kWordBytes; }

  // Panels and padded columns count through all the matrices.
  Index panels_in_matrix() const { return ceil_div(columns_, tile_.columns); }
  Index panels() const { return matrices_ * panels_in_matrix(); }
  Index first_column(Index panel) const { return panel % panels_in_matrix() * tile_.columns; }
  Index columns(Index panel) const { return std::min(tile_.columns, columns_ - first_column(panel)); }
  Index width(Index panel) const { return round_up(columns(panel), tile_.lanes); }
  Index padded_columns() const { return matrices_ * round_up(columns_, tile_.lanes); }
  Index first_padded_column(Index panel) const {
    return panel / panels_in_matrix() * round_up(columns_, tile_.lanes) + first_column(panel);
  }

  Index column_bytes() const { return steps() * kWordBytes; }
  Index bytes() const { return padded_columns() * column_bytes(); }
  Index vectors() const { return padded_columns() / tile_.lanes; }
  Index vector_bytes() const { return tile_.lanes * kWordBytes; }
  Index packing_floats() const { return tile_.columns * steps(); }  // Of scratch memory, for one panel.

 private:
  ByteDot dot_ = ByteDot::kWidened;
  TileShape tile_{};
  Index matrices_ = 0;
  Index columns_ = 0;
  Index segments_ = 0;
  Index depth_ = 0;
};

// Weights as a model has them: [matrix][column][channel][tap], which is packed with the depth [tap][channel], or else
// [matrix][depth][column].
struct ByteSource {
  const std::uint8_t* data = nullptr;
  bool is_signed = false;
  bool has_columns_outermost = false;
  Index taps = 1;
  std::span<const std::uint8_t> zero_points;  // They repeat along the columns. None stands for 0.
};

// The column sums and zero points have an entry for each padded column. A column's weights are moved as near to a zero
// point of 0 as 8 bits allow, and what is left of it is kept.
struct BytePanels {
  std::int8_t* weights = nullptr;
  std::int32_t* column_sums = nullptr;
  std::int32_t* zero_points = nullptr;
};

void pack_byte_panel(const ByteShape& shape, const ByteSource& source, Index panel, const BytePanels& packed,
                     float* scratch);

// What had to be taken out of the panels, since it could saturate a 16-bit sum. It is multiplied in extra steps, each
// of which has one vector of columns.
struct UnsafeWeights {
  std::vector<std::int32_t> index;  // Where each vector's extra steps start, and the last one's end. Then their steps.
  std::vector<std::int8_t> weights;
};

// Both, for reading. The last three may be null: the zero points if all are 0, and the others if nothing was unsafe.
struct PackedBytes {
  const std::int8_t* weights = nullptr;
  const std::int32_t* column_sums = nullptr;
  const std::int32_t* zero_points = nullptr;
  const std::int32_t* extra_index = nullptr;
  const std::int8_t* extra_weights = nullptr;
};

// A panel's weights in its own order, whole again and less their zero points.
std::vector<std::int16_t> unpack_byte_panel(const ByteShape& shape, const PackedBytes& packed, Index panel);

// Packs all panels, and makes them safe. The result is empty if they were.
UnsafeWeights pack_bytes(const ByteShape& shape, const ByteSource& source, const BytePanels& packed,
                         const Threads& threads);

// How many extra steps there would be for each ordinary one, judging by one vector of columns.
double share_of_extra_steps(const ByteShape& shape, const ByteSource& source);

// Throws unless that is an UnsafeWeights::index for so many bytes of weights.
void require_valid_index(const ByteShape& shape, std::span<const std::int32_t> index, Index weight_bytes);

}  // namespace tindra::kernels
