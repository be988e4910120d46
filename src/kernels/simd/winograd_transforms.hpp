#pragma once

#include "kernels/epilogue.hpp"

// The three transforms of Winograd's F(m, r): m x m outputs of an r x r kernel from a tile of (m + r - 1)^2 inputs,
// with one multiplication for each of the tile's positions.

namespace tindra::kernels {

struct WinogradForm {
  Index outputs;  // m
  Index kernel;   // r

  constexpr Index tile() const { return outputs + kernel - 1; }
  constexpr Index positions() const { return tile() * tile(); }
  bool operator==(const WinogradForm&) const = default;
};

inline constexpr WinogradForm kWinograd6x3{6, 3};
inline constexpr WinogradForm kWinograd4x3{4, 3};
inline constexpr WinogradForm kWinograd2x3{2, 3};
inline constexpr WinogradForm kWinograd2x5{2, 5};

// Where a tile's corner lies in a channels-last image. An input tile may start outside it.
struct TilePlace {
  Index top;
  Index left;
  Index height;  // Of the image.
  Index width;
  Index line;  // Pixels from one line to the next: more than the width in a part of a larger image.
};

// Writes `channels` floats, padded to whole vectors, to out.row(position). Returns the largest magnitude times
// its channel's importance. It leaves out the four corners, each of which reaches only the output whose window holds
// it.
float transform_input_tile(WinogradForm form, ConstRows image, const TilePlace& place, Index channels,
                           const float* importance, const Rows& out);

// One row of the tile's positions. Reads `count` floats, a whole number of vectors, from each taps.row(tap) and writes
// them to each out.row(column).
void transform_weight_row(WinogradForm form, Index row, ConstRows taps, Index count, Rows out);

// Reads `channels` floats, padded to whole vectors, from products.row(position). The residual is laid out as the image.
// Returns false if a result is infinite or NaN, since the transforms spread those over the tile.
bool transform_output_tile(WinogradForm form, ConstRows products, const TilePlace& place, Index channels,
                           const Epilogue& epilogue, const Rows& image);

}  // namespace tindra::kernels
