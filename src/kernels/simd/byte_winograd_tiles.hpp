#pragma once

#include "kernels/byte_grid.hpp"

// The transforms of Winograd's F(2,3) in integers. A tile of 2 x 2 outputs has 4 x 4 inputs, and as many positions.

namespace tindra::kernels {

inline constexpr Index kTilePositions = 16;

// `pixels` is the first of a tile's inputs, whose lines are `line_pitch` apart. Each row of `out` is a position, and
// gets the channels as 16-bit integers, of which there must be whole vectors.
void transform_byte_tile(ConstByteRows pixels, Index line_pitch, std::int32_t zero_point, Index channels, Rows out);

// From the int32 sums of `tiles` tiles, `tile_pitch` apart in each position's row, with weights that are four times too
// large. A tile's upper two outputs follow the tile before's in `upper`, and so do the lower two in `lower`.
void transform_tile_sums(ConstRows positions, Index tile_pitch, Index tiles, Index columns, Rows upper, Rows lower);

}  // namespace tindra::kernels
