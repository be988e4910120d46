#pragma once

#include "kernels/conv/window.hpp"
#include "kernels/product/packed_matrix.hpp"

// What the Winograd kernels have in common.

namespace tindra::kernels {

// The outputs of one plane, which counts through the batch and the depth, that were computed together.
struct OutputRegion {
  Index plane;
  Index top;
  Index bottom;
  Index left;
  Index right;
  Index row_step;  // The dilation along an axis that is tiled, and otherwise 1.
  Index column_step;
};

// What a kernel needs to report to its WinogradGuard.
struct Watch {
  const ImageSweep* windows = nullptr;
  Index channels = 0;
  const float* importance = nullptr;  // [group][DenseConv::importance_floats()]
  const float* assurance = nullptr;   // [group][channel]
  std::uint8_t* doubts = nullptr;     // [group][output pixel]

  // The tasks of several panels may doubt one pixel at once.
  void doubt(Index plane, Index y, Index x) const {
    __atomic_store_n(doubts + (plane * windows->height.output + y) * windows->width.output + x, 1, __ATOMIC_RELAXED);
  }
};

struct DenseConvOperands {
  ConstRows input;
  const float* packed = nullptr;  // The weights as direct convolution has them: [group], with depth [tap][channel].
  const float* stored = nullptr;  // The transformed ones.
  Rows output;
  Epilogue epilogue;
  Watch watch;
};

// A convolution of channels-last images. The channels, and all estimates and sizes, are those of one group.
struct DenseConv {
  ImageSweep sweep;
  Index in_channels = 0;
  Index out_channels = 0;
  Index groups = 1;

  PackedShape packed() const { return {sweep.taps() * in_channels, out_channels}; }
  DenseConvOperands of_group(const DenseConvOperands& all, Index group, Index stored_floats) const;

  // The channels' importance is repeated for the pixels of a stride, which LineWinograd reads as one run.
  Index importance_floats() const {
    return in_channels * std::max(std::min(sweep.height.stride, sweep.height.kernel),
                                  std::min(sweep.width.stride, sweep.width.kernel));
  }

  // Whether the groups are too many to run one after another, each shared out between the threads.
  bool has_many_groups() const { return groups > 4; }

  // What direct convolution costs, in the time of one vector multiply-add.
  double direct_cycles() const;
};

// The same windows with a depth of 1, if they do not reach along it or reach along nothing else.
ImageSweep flattened(ImageSweep sweep);

// Transformed weights up to this size come from the last-level cache fast enough, and cost little memory.
inline constexpr Index kMostStoredWeightBytes = Index{5} << 19U;

// Fewer than other kernels make, since each task of these reads its weights or transforms its inputs anew.
inline Index plenty_of_tasks(const Threads& threads) { return std::max<Index>(Index{3} * threads.count(), 32); }

// The positions of a tile are written together. An odd number of lines between them spreads them over the cache's sets.
inline Index spread_over_sets(Index floats) {
  constexpr Index kFloatsPerLine = 16;
  return (ceil_div(floats, kFloatsPerLine) | 1) * kFloatsPerLine;
}

}  // namespace tindra::kernels
