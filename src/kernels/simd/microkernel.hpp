#pragma once

#include <cstddef>
#include <span>

#include "kernels/epilogue.hpp"
#include "kernels/product/fetch_queue.hpp"

namespace tindra::kernels {

inline constexpr Index kOneSegment[] = {0};

// Several products of one shape in one call, since setting a call up takes as long as a shallow product does. Each has
// the columns of C and of the epilogue that follow the one before's, and its A and panel this many floats further on.
struct Series {
  Index count = 1;
  Index a_step = 0;
  Index panel_step = 0;
};

// C = epilogue(A B), where B is one packed panel: a row for each step of the depth, `columns` floats wide, padded with
// zeros to whole vectors. This one kernel serves matrix products, attention, and direct and Winograd convolution.
struct PanelProduct {
  Index rows = 0;
  Index columns = 0;  // At most tile_shape().columns.

  // A row of A is several runs of `depth` floats, at the same offsets from the start of every row: for a convolution,
  // the pieces of a window. Row i starts at a.data + row_offsets[i] if those are given.
  ConstRows a;
  const Index* row_offsets = nullptr;
  std::span<const Index> segments = kOneSegment;
  Index depth = 0;

  const float* panel = nullptr;
  Rows c;
  bool accumulate = false;             // Start from what C holds rather than from the bias.
  bool writes_cold_memory = false;     // C is not in the cache yet.
  const float* row_factors = nullptr;  // If given, each row's sums are multiplied by one, before the residual.
  Epilogue epilogue;
  Series series;
  Upcoming upcoming;            // Spread over the whole series.
  FetchQueue* later = nullptr;  // A second stream, of which each product takes a share.
};

void multiply_panel(const PanelProduct& product);

// Keeps the multiply-add units busy with no memory traffic, and returns how many operations that took.
double exercise_multiply_add(Index rounds);

}  // namespace tindra::kernels
