#include "kernels/product/formats.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra::kernels {
namespace {

// The cheapest comes first.
constexpr auto kByteFormats = std::to_array<ByteFormat>({
    {"AVX-512 VNNI", ByteDot::kQuads, CpuFeature::kAvx512Vnni},
    {"AVX-VNNI", ByteDot::kQuads, CpuFeature::kAvxVnni},
    {"Arm i8mm", ByteDot::kQuads, CpuFeature::kArmI8mm},
    {"Arm dot product", ByteDot::kSignedQuads, CpuFeature::kArmDotProduct},
    {"signed relaxed dot product", ByteDot::kSignedQuads, CpuFeature::kRelaxedSimd},
    {"double pairs", ByteDot::kDoublePairs, CpuFeature::kBytePairs},
    {"pairs", ByteDot::kPairs, CpuFeature::kBytePairs},
    {"unsigned relaxed dot product", ByteDot::kPairs, CpuFeature::kRelaxedSimd},
    {"widened", ByteDot::kWidened, CpuFeature::kNone},
});

constexpr auto kNarrowFormats = std::to_array<NarrowFormat>({
    {"4-bit by 8-bit", DType::kInt8, DType::kUInt4, ByteProducts::kQuads, has_byte_quads},
    {"4-bit by 8-bit", DType::kInt8, DType::kUInt4, ByteProducts::kPairs, has_byte_pairs},
    {"8-bit by 8-bit", DType::kInt8, DType::kUInt8, ByteProducts::kQuads, has_byte_quads},
    {"4-bit", DType::kFloat32, DType::kUInt4},
    {"8-bit", DType::kFloat32, DType::kUInt8},
    {"float16", DType::kFloat32, DType::kFloat16},
    {"bfloat16", DType::kFloat32, DType::kBFloat16},
});

// Multiplies a few rows by one panel. Both have the whole range of 8 bits, and runs of its ends, as far as the format
// claims to bear those.
bool multiplies_rightly(const ByteFormat& format) {
  constexpr Index kRows = 9;
  constexpr Index kDepth = 2 * kWordBytes;
  const Index columns = byte_tile_shape(format.dot).columns;
  const Index divisor = sums_in_16_bits(format.dot) ? 2 * steps_at_once(format.dot) : 1;
  const auto activation = [](Index row, Index i) { return row < 2 ? 255 * row : (row * kDepth + i) * 37 % 256; };
  const auto weight = [&](Index column, Index i) {
    return ((column < 2 ? 255 * column : (column * kDepth + i) * 29 % 256) - 128) / divisor;
  };
  std::array<std::uint8_t, kRows * kDepth> a{};
  std::array<Index, kRows> offsets{};
  std::array<std::int8_t, kDepth * kMaxBytePanelWidth> panel{};
  std::array<std::int32_t, kMaxBytePanelWidth> column_sums{};
  for (Index i = 0; i < kDepth; ++i) {
    for (Index row = 0; row < kRows; ++row) a[row * kDepth + i] = static_cast<std::uint8_t>(activation(row, i));
    for (Index column = 0; column < columns; ++column) {
      panel[(i / kWordBytes * columns + column) * kWordBytes + i % kWordBytes] =
          static_cast<std::int8_t>(weight(column, i));
      column_sums[column] += static_cast<std::int32_t>(weight(column, i));
    }
  }
  for (Index row = 0; row < kRows; ++row) offsets[row] = row * kDepth;
  std::array<std::int32_t, kRows * kMaxBytePanelWidth> sums{};
  const std::array<Index, 1> segments{};
  multiply_byte_panel({.dot = format.dot,
                       .a = {a.data(), offsets, segments, kDepth},
                       .panel = panel.data(),
                       .width = columns,
                       .column_sums = column_sums.data(),
                       .sums = {reinterpret_cast<float*>(sums.data()), columns}});
  for (Index at = 0; at < kRows * columns; ++at) {
    Index expected = 0;
    for (Index i = 0; i < kDepth; ++i) expected += activation(at / columns, i) * weight(at % columns, i);
    if (sums[at] != expected) return false;
  }
  return true;
}

}  // namespace

std::span<const ByteFormat> all_byte_formats() { return kByteFormats; }

double cost_of_step(ByteDot dot, double extra_steps) {
  constexpr double kCostOfExtraStep = 1.3;  // It shares less of its loading, and its weights must be fetched too.
  switch (dot) {
    case ByteDot::kWidened: return 1.8;
    case ByteDot::kPairs: return 1 + kCostOfExtraStep * extra_steps;
    case ByteDot::kDoublePairs: return 0.82 + kCostOfExtraStep * extra_steps;
    case ByteDot::kHalves: return 0.68;
    case ByteDot::kQuads:
    case ByteDot::kSignedQuads: break;
  }
  return 0.35;
}

// The machines that run the tests need not have a feature, and browsers differ in what a relaxed instruction does. So a
// kernel that needs a feature proves itself before its first use.
bool is_available(const ByteFormat& format) {
  if (format.needs == CpuFeature::kNone) return true;
  if (!has_feature(format.needs)) return false;
  enum class Proof : std::uint8_t { kUntried, kRight, kWrong };
  static std::array<std::atomic<Proof>, kByteFormats.size()> proofs;
  std::atomic<Proof>& proof = proofs.at(&format - kByteFormats.data());
  if (proof == Proof::kUntried) proof = multiplies_rightly(format) ? Proof::kRight : Proof::kWrong;
  return proof == Proof::kRight;
}

bool has_byte_quads() { return byte_format_for_any_weights().dot == ByteDot::kQuads; }

bool has_byte_pairs() { return is_available(*std::ranges::find(kByteFormats, "pairs", &ByteFormat::name)); }

const ByteFormat& byte_format_named(std::string_view name) {
  const auto* const format = std::ranges::find(kByteFormats, name, &ByteFormat::name);
  TINDRA_REQUIRE(format != kByteFormats.end() && is_available(*format), kInvalidModel,
                 "its weights are in the format '{}', which this processor cannot multiply", printable(name));
  return *format;
}

const ByteFormat& byte_format_for(const ByteSource& source, FunctionRef<ByteShape(ByteDot)> shape_for) {
  const ByteFormat* best = nullptr;
  double lowest = 0;
  for (const ByteFormat& format : kByteFormats) {
    if (!is_available(format)) continue;
    const ByteShape shape = shape_for(format.dot);
    const auto steps = static_cast<double>(shape.steps());
    if (best != nullptr && steps * cost_of_step(format.dot) >= lowest) continue;
    const double cost = steps * cost_of_step(format.dot, share_of_extra_steps(shape, source));
    if (best != nullptr && cost >= lowest) continue;
    best = &format;
    lowest = cost;
  }
  return *best;
}

const ByteFormat& byte_format_for_any_weights() {
  return *std::ranges::find_if(
      kByteFormats, [](const ByteFormat& format) { return !sums_in_16_bits(format.dot) && is_available(format); });
}

const NarrowFormat& narrow_format_for(DType weights, bool may_round_input) {
  const auto* const format = std::ranges::find_if(kNarrowFormats, [&](const NarrowFormat& each) {
    return each.weights == weights && (may_round_input || each.input == DType::kFloat32) &&
           (each.is_available == nullptr || each.is_available());
  });
  TINDRA_ASSERT(format != kNarrowFormats.end());
  return *format;
}

}  // namespace tindra::kernels
