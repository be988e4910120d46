#pragma once

#include <span>

#include "kernels/byte_grid.hpp"
#include "kernels/product/fetch_queue.hpp"

// The inner loops of a product of unsigned 8-bit activations with signed 8-bit weights. Four neighbours along the depth
// make a word, and a step multiplies one word of each row by a word of each column.

namespace tindra::kernels {

inline constexpr Index kWordBytes = 4;

// How a step is done. formats.cpp says what each way needs of the processor.
enum class ByteDot : std::uint8_t {
  kWidened,      // As two pairs of 16-bit integers.
  kPairs,        // Two products are added in 16 bits first, so the weights must be safe for that.
  kDoublePairs,  // Those of two steps are.
  kQuads,        // By one instruction.
  kSignedQuads,  // By one that takes signed activations.
  kHalves,       // A word is two signed 16-bit integers instead, for Winograd's transformed factors.
};

inline bool sums_in_16_bits(ByteDot dot) { return dot == ByteDot::kPairs || dot == ByteDot::kDoublePairs; }
inline Index steps_at_once(ByteDot dot) { return dot == ByteDot::kDoublePairs ? 2 : 1; }

// Weights that share a 16-bit sum are safe if the positive ones add up to no more than this, and so do the negative
// ones in size: 255 times it fits.
inline constexpr int kLargestSafeSum = 128;

TileShape byte_tile_shape(ByteDot dot);  // The columns are the same for all.

inline constexpr Index kMaxBytePanelWidth = 4 * kMaxLanes;

// Row i starts at data + offsets[i], and is several runs of `depth` bytes at the same distances from there.
struct SegmentedRows {
  const std::uint8_t* data = nullptr;
  std::span<const Index> offsets;
  std::span<const Index> segments;
  Index depth = 0;
  std::int32_t zero_point = 0;
};

struct BytePanelProduct {
  ByteDot dot = ByteDot::kWidened;
  SegmentedRows a;  // Each segment is read up to a whole number of steps_at_once(), where the weights are zeros.
  const std::int8_t* panel = nullptr;
  Index width = 0;
  const std::int32_t* column_sums = nullptr;  // They take the zero point of `a` out again.

  // Further steps with what was unsafe in the panel, each for one vector of its columns. Null if there are none.
  const std::int32_t* extra_starts = nullptr;  // Each vector's first, and the end of the last one's.
  const Index* extra_offsets = nullptr;        // Where each reads a row. These two begin with the panel's first.
  const std::int8_t* extra_weights = nullptr;

  Rows sums;  // They are int32, and wrap.
  Upcoming upcoming;
};

void multiply_byte_panel(const BytePanelProduct& product);

// For weights that keep a zero point. The first gives each row's sum, less the zero point of its every byte, and the
// second subtracts that times each column's zero point. Both `sums` and `zero_points` have whole vectors.
void sum_byte_rows(const SegmentedRows& a, std::int32_t* row_sums);
void subtract_zero_points(std::span<const std::int32_t> row_sums, const std::int32_t* zero_points, Rows sums,
                          Index columns);

}  // namespace tindra::kernels
