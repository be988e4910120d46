#include "backends/cpu/weight_packing.hpp"

#include "kernels/conv/sliding_window.hpp"
#include "kernels/simd/transpose.hpp"
#include "tensor/shape.hpp"

namespace tindra::cpu {
namespace {

constexpr Index kRowsPerPackingTask = 64;

}  // namespace

bool runs_channelwise(const Shape& weights, Index groups) {
  constexpr std::size_t kMostWindowRank = 5;
  if (groups == 1 || weights.size() > kMostWindowRank) return false;
  const Index outputs = weights[0] / groups;
  return weights[1] == 1 || (weights[1] == outputs && kernels::SlidingWindow::takes_groups_of(outputs, weights.back()));
}

WeightPacking WeightPacking::of_conv(const fused::ConvWindow& window, const Shape& weights) {
  const Index groups = window.groups;
  const Index taps = element_count(std::span(weights).subspan(2));
  const Index per_group = weights[0] / groups;
  if (window.is_transposed()) return {Source::kSpreadingRows, groups, per_group, weights[1] * taps, taps};
  const bool channelwise = runs_channelwise(weights, groups);
  WeightPacking packing(channelwise ? Source::kChannelwise : Source::kColumns, groups, weights[1] * taps, per_group,
                        taps);
  packing.line_taps_ = weights.back();
  return packing;
}

WeightPacking WeightPacking::of_matrices(Index count, Index depth, Index columns, bool transposed) {
  return {transposed ? Source::kColumns : Source::kRows, count, depth, columns, 1};
}

Index WeightPacking::floats() const {
  if (source_ != Source::kChannelwise) return checked_mul(groups_, matrix_.size());
  return kernels::SlidingWindow::packed_floats(groups_ * matrix_.columns(), matrix_.depth() / taps_, taps_);
}

Index WeightPacking::tasks_per_group() const {
  return source_ == Source::kColumns ? matrix_.panels() : ceil_div(matrix_.depth(), kRowsPerPackingTask);
}

std::span<const std::byte> WeightPacking::pack(Index task, const void* weights, void* destination) const {
  auto* packed = static_cast<float*>(destination);
  const Index depth = matrix_.depth();
  const Index columns = matrix_.columns();
  const auto* matrix = static_cast<const float*>(weights);
  const auto read = [&](Index first, Index count) {
    return std::span(reinterpret_cast<const std::byte*>(matrix + first),
                     static_cast<std::size_t>(count) * sizeof(float));
  };
  if (source_ == Source::kChannelwise) {
    kernels::SlidingWindow::pack(matrix, groups_ * columns, depth / taps_, taps_, line_taps_, packed);
    return read(0, groups_ * columns * depth);
  }
  matrix += task / tasks_per_group() * depth * columns;
  packed += task / tasks_per_group() * matrix_.size();
  task %= tasks_per_group();
  if (source_ == Source::kColumns) {
    kernels::pack_transposed(matrix_, {matrix, depth}, task, packed, taps_);
    return read(matrix_.first_column(task) * depth, matrix_.columns(task) * depth);
  }
  const Index first = task * kRowsPerPackingTask;
  const Index count = std::min(kRowsPerPackingTask, depth - first);
  if (source_ == Source::kRows) {
    kernels::pack_rows(matrix_, {matrix, columns}, first, count, packed);
  } else {
    const Index channels = columns / taps_;
    std::vector<float> reordered(columns);
    for (Index row = first; row < first + count; ++row) {
      kernels::transpose({matrix + row * columns, taps_}, {reordered.data(), channels}, channels, taps_);
      kernels::pack_rows(matrix_, {reordered.data(), 0}, row, 1, packed);
    }
  }
  return read(first * columns, count * columns);
}

}  // namespace tindra::cpu
