#pragma once

#include "kernels/packed_matrix.hpp"
#include "kernels/window.hpp"

// What the Winograd kernels have in common.

namespace tindra::kernels {

struct DenseConvOperands {
  ConstRows input;
  const float* packed = nullptr;  // The weights as direct convolution has them: [group], with depth [tap][channel].
  const float* stored = nullptr;  // The transformed ones.
  Rows output;
  Epilogue epilogue;
};

// A convolution of channels-last images. The channels, and all estimates and sizes, are those of one group.
struct DenseConv {
  ImageSweep sweep;
  Index in_channels = 0;
  Index out_channels = 0;
  Index groups = 1;

  PackedShape packed() const { return {sweep.taps() * in_channels, out_channels}; }
  DenseConvOperands of_group(const DenseConvOperands& all, Index group, Index stored_floats) const;

  // Whether the groups are too many to run one after another, each shared out between the threads.
  bool has_many_groups() const { return groups > 4; }

  // What direct convolution costs, in the time of one vector multiply-add.
  double direct_cycles() const;
};

// The same windows with a depth of 1, if they do not reach along it or reach along nothing else.
ImageSweep flattened(ImageSweep sweep);

// Transformed weights up to this size come from the last-level cache fast enough, and cost little memory.
inline constexpr Index kMostStoredWeightBytes = Index{5} << 19U;

inline constexpr Index kPlentyOfTasks = 32;

// The positions of a tile are written together. An odd number of lines between them spreads them over the cache's sets.
inline Index spread_over_sets(Index floats) {
  constexpr Index kFloatsPerLine = 16;
  return (ceil_div(floats, kFloatsPerLine) | 1) * kFloatsPerLine;
}

// One panel of one output pixel, without transforms. An infinity or NaN must reach only the outputs whose window covers
// it, so a tile that holds one is done again in this way. `plane` counts through the batch and the depth.
void convolve_pixel(const DenseConv& conv, const DenseConvOperands& operands, Index plane, Index y, Index x,
                    Index panel);

}  // namespace tindra::kernels
