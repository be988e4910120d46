#pragma once

#include <cstdint>
#include <span>

#include "kernels/isa.hpp"

// A small tree is quicker to evaluate whole, for a vector of rows at a time, than to walk row by row. Its leaves are
// bits, in order from the first branches to the second. A row that takes a split's second branch loses the leaves under
// the first, and the lowest bit that is left is its leaf.

namespace tindra::kernels {

inline constexpr Index kLeavesPerWord = 32;
inline constexpr Index kRowsPerBundle = 4 * kMaxLanes;

struct LeafTest {
  std::int32_t column;
  std::int32_t threshold;
  std::int32_t lost;  // The leaves of one word that a row loses if its key is above the threshold.
};

// The tests of word i are those from `word_starts[i]` up to the next start. A column's keys lie `pitch` from the
// next's. Both the keys and `leaves` must have room for whole bundles of rows.
void find_leaves_by_bits(const LeafTest* tests, std::span<const std::int32_t> word_starts, const std::int32_t* keys,
                         Index pitch, Index rows, std::int32_t* leaves);

}  // namespace tindra::kernels
