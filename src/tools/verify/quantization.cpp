#include "tools/verify/quantization.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/nn/arrays.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// At each end of the range: one element in a hundred or, in a small tensor, two.
constexpr std::int64_t kElementsForOneClipped = 100;
constexpr std::int64_t kClippedInAnyTensor = 2;

std::pair<double, double> range_ends(DType type) {
  constexpr double kFarOff = std::numeric_limits<std::int32_t>::max();
  return {round_to_integer_type(-kFarOff, type), round_to_integer_type(kFarOff, type)};
}

Tensor with_values(const Tensor& like, std::span<const double> values) {
  Tensor tensor(like.type(), like.shape());
  assign(tensor, values);
  return tensor;
}

// For each element, whether it lies in a channel, along any axis, that holds one value throughout. A pruned channel's
// scale is arbitrary, and often far larger than any other's.
std::vector<bool> find_constant_channels(std::span<const double> values, const Shape& shape) {
  constexpr std::int64_t kSmallestChannel = 3;
  std::vector<bool> is_in_one(values.size());
  std::size_t inner = values.size();
  for (const std::int64_t length : shape) {
    inner /= std::max<std::int64_t>(length, 1);
    if (std::ssize(values) < kSmallestChannel * length) continue;
    std::vector<bool> varies(length);
    for (std::size_t first = 0, channel = 0; first < values.size(); first += inner, channel = (channel + 1) % length) {
      const auto differs = [&](double value) { return value != values[channel * inner]; };
      varies[channel] = varies[channel] || std::ranges::any_of(values.subspan(first, inner), differs);
    }
    if (std::ranges::count(varies, false) == 0) continue;
    for (std::size_t i = 0; i < values.size(); ++i) is_in_one[i] = is_in_one[i] || !varies[i / inner % length];
  }
  return is_in_one;
}

}  // namespace

bool has_coarse_steps(DType type) {
  return is_float(type) ? bits_of(type) <= 8 : is_integer(type) && bits_of(type) <= 16;
}

Tensor moved_by_steps(const Tensor& tensor, std::uint64_t seed, bool is_weight) {
  if (!has_coarse_steps(tensor.type())) return tensor;
  // A float's steps grow with its size.
  if (is_float(tensor.type())) return jittered(tensor, 0x1p-3, seed, WholeNumbers::kMove);
  const auto [lowest, highest] = range_ends(tensor.type());
  std::vector<double> values = to_doubles(tensor);
  NoiseSource noise(seed);
  const std::vector<bool> stays =
      is_weight ? find_constant_channels(values, tensor.shape()) : std::vector<bool>(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double drawn = noise.next();
    const int step = static_cast<int>(drawn >= 0.5) - static_cast<int>(drawn <= -0.5);
    if (values[i] > lowest && values[i] < highest && !stays[i]) values[i] += step;
  }
  return with_values(tensor, values);
}

Tensor packed_moved_by_steps(const Tensor& bytes, int bits, std::uint64_t seed) {
  const int highest = (1 << bits) - 1;
  Tensor moved = bytes.clone();
  NoiseSource noise(seed);
  for (std::uint8_t& byte : std::span(moved.mutable_data<std::uint8_t>(), moved.size())) {
    for (int shift = 0; shift + bits <= 8; shift += bits) {
      const int number = (byte >> shift) & highest;
      // Between -1 and 1, the cast rounds what lies beyond a half away from 0, and the rest to 0.
      const auto step = static_cast<int>(1.999 * noise.next());
      if (number > 0 && number < highest) byte = static_cast<std::uint8_t>(byte + step * (1 << shift));
    }
  }
  return moved;
}

Tensor rounded_in_blocks(const Tensor& tensor, std::int64_t block, double coarser, int draw) {
  constexpr double kLargestByte = 127;
  constexpr double kWiderEachDraw = 0.013;
  if (!is_float(tensor.type()) || tensor.rank() == 0) return tensor;
  std::vector<double> values = to_doubles(tensor);
  edit_lines(values, tensor.shape(), tensor.rank() - 1, tensor.rank(), [&](std::span<double> line) {
    while (!line.empty()) {
      const std::span<double> run = line.first(std::min<std::int64_t>(block, std::ssize(line)));
      line = line.subspan(run.size());
      double largest = 0;
      for (const double value : run) largest = std::max(largest, std::abs(value));
      const double step = largest / kLargestByte * coarser * (1 + kWiderEachDraw * draw);
      if (!std::isnormal(step)) continue;
      for (double& value : run) value = std::nearbyint(value / step) * step;
    }
  });
  return with_values(tensor, values);
}

Tensor moved_by_clipping(const Tensor& tensor, const Tensor& coarser, double zero_point) {
  if (!is_integer(tensor.type())) return tensor;
  const auto [lowest, highest] = range_ends(tensor.type());
  std::vector<double> values = to_doubles(tensor);
  std::vector<double> unclipped = to_doubles(coarser);
  for (double& value : unclipped) value = zero_point + kCoarserScale * (value - zero_point);
  const std::int64_t few = std::max(kClippedInAnyTensor, tensor.size() / kElementsForOneClipped);
  for (const auto& [end, outwards] : {std::pair(lowest, -1.0), std::pair(highest, 1.0)}) {
    const auto is_clipped = [&](double value) { return outwards * (value - end) > kCoarserScale / 2; };
    if (std::ranges::count_if(unclipped, is_clipped) > few) continue;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (is_clipped(unclipped[i])) values[i] = std::clamp(end - 2 * (unclipped[i] - end), lowest, highest);
    }
  }
  return with_values(tensor, values);
}

}  // namespace tindra
