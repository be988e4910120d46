#pragma once

#include <span>

#include "fused/products.hpp"
#include "kernels/product/packed_matrix.hpp"

namespace tindra::cpu {

using kernels::Index;

// Whether a convolution with these weights has groups so small that it slides a window over each channel.
bool runs_channelwise(const Shape& weights, Index groups);

// How one tensor of float32 weights is put in the order in which a kernel reads it. Constant weights are packed at
// load, others in every run.
class WeightPacking {
 public:
  enum class Source : std::uint8_t {
    kRows,           // [group][depth][column]
    kColumns,        // [group][column][channel][tap]
    kSpreadingRows,  // A transposed convolution's [group][depth][channel][tap], packed with columns [tap][channel].
    kChannelwise,    // For kernels::SlidingWindow.
  };

  static WeightPacking of_conv(const fused::ConvWindow& window, const Shape& weights);
  static WeightPacking of_matrices(Index count, Index depth, Index columns, bool transposed);

  Source source() const { return source_; }
  Index group_floats() const { return matrix_.size(); }
  Index floats() const;
  Index tasks() const { return source_ == Source::kChannelwise ? 1 : groups_ * tasks_per_group(); }

  // Returns the part of the weights that it read, which no other task reads. They need not be aligned.
  std::span<const std::byte> pack(Index task, const void* weights, void* destination) const;

 private:
  WeightPacking(Source source, Index groups, Index depth, Index columns, Index taps)
      : source_(source), groups_(groups), taps_(taps), matrix_(depth, columns) {}

  Index tasks_per_group() const;

  Source source_;
  Index groups_;
  Index taps_;
  Index line_taps_ = 1;          // Along the last axis.
  kernels::PackedShape matrix_;  // Of one group.
};

}  // namespace tindra::cpu
