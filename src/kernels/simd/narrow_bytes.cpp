// 4-bit and 8-bit weights times activations that are rounded to 8 bits.

#include <bit>
#include <cmath>

#include "kernels/simd/narrow_products.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/narrow_bytes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"
#include "kernels/simd/narrow_weights-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// With 32 registers, the integer and the float sums of a tile both fit. With 16, the floats wait in memory.
constexpr int kRoundedRows = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 ? 6 : 4;

// One group of one row.
struct RoundedGroup {
  std::int32_t words[8];  // Signed bytes.
  std::int32_t start;     // Where the integer sums start, which takes the middle of their range out of the weights.
  float scale;
  float sum;  // Of the activations as they were rounded.
  float unused;
};

template <ByteProducts kProducts>
HWY_INLINE IntVec add_byte_products(IntVec weights, IntVec activations, IntVec sums) {
  if constexpr (kProducts == ByteProducts::kPairs) {
    return add_byte_pairs(weights, activations, sums);
  } else {
    return add_byte_quads(weights, activations, sums);
  }
}

template <ByteProducts kProducts, int kBits, int kRows>
HWY_NOINLINE void multiply_rounded_tile(const NarrowTile& tile) {
  using Reader = GroupReader<kBits>;
  Reader reader(*tile.shape, tile.panel);
  WeightStream stream = tile.stream;
  const Index words_in_group = tile.shape->group() / 4;
  const IntVec nibbles = hn::Set(IntTag(), 0x0F0F0F0F);
  Vec sums[2 * kRows];
  TINDRA_UNROLL
  for (Vec& sum : sums) sum = zero();
  const auto* a = reinterpret_cast<const RoundedGroup*>(tile.a.data);
  for (Index left = tile.shape->groups(); left > 0; --left, a += kRoundedRows) {
    reader.start_group();
    stream.fetch();
    IntVec integers[2 * kRows];
    TINDRA_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) integers[i] = hn::Set(IntTag(), a[i / 2].start);
    const auto add_sixteen = [&](int first) TINDRA_INLINE_LAMBDA {
      TINDRA_UNROLL
      for (int quad = 0; quad < 4; ++quad) {
        IntVec weights[2];
        TINDRA_UNROLL
        for (int v = 0; v < 2; ++v) {
          const IntVec word = reader.word(quad * kBits / 8, v);
          weights[v] = kBits == 8 ? word : hn::And(quad % 2 == 0 ? word : hn::ShiftRight<4>(word), nibbles);
        }
        TINDRA_UNROLL
        for (int i = 0; i < 2 * kRows; ++i) {
          integers[i] = add_byte_products<kProducts>(weights[i % 2], hn::Set(IntTag(), a[i / 2].words[first + quad]),
                                                     integers[i]);
        }
      }
      reader.pass_sixteen();
    };
    add_sixteen(0);
    if (HWY_LIKELY(words_in_group > 4)) add_sixteen(4);

    const Vec scales[] = {reader.scale(0), reader.scale(1)};
    TINDRA_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) {
      const IntVec total = kProducts == ByteProducts::kPairs ? sum_of_halves(integers[i]) : integers[i];
      sums[i] = hn::MulAdd(hn::ConvertTo(Tag(), total), hn::Mul(scales[i % 2], splat(a[i / 2].scale)), sums[i]);
    }
    if (!reader.has_zero_points()) continue;
    TINDRA_UNROLL
    for (int v = 0; v < 2; ++v) {
      const Vec offset = hn::Mul(hn::Sub(splat(Reader::kMiddle), reader.zero_point(v)), scales[v]);
      TINDRA_UNROLL
      for (int i = v; i < 2 * kRows; i += 2) sums[i] = hn::MulAdd(offset, splat(a[i / 2].sum), sums[i]);
    }
  }
  finish_tile<kRows>(tile, sums);
}

template <ByteProducts kProducts, int kBits, int... kIndices>
constexpr std::array<NarrowTileKernel, kRoundedRows> rounded_kernels(std::integer_sequence<int, kIndices...> /*rows*/) {
  if constexpr (kProducts == ByteProducts::kPairs ? kMayHaveBytePairs : kMayHaveByteQuads) {
    return {multiply_rounded_tile<kProducts, kBits, kIndices + 1>...};
  } else {
    return {};
  }
}

template <ByteProducts kProducts, int kBits>
constexpr auto kRoundedKernels = rounded_kernels<kProducts, kBits>(std::make_integer_sequence<int, kRoundedRows>());

template <int kGroup>
HWY_INLINE void round_group(const float* from, RoundedGroup& to, std::int32_t middle, bool sums_in_halves) {
  constexpr int kVectors = kGroup / kLanes;
  Vec x[kVectors];
  Vec magnitudes = zero();
  TINDRA_UNROLL
  for (int i = 0; i < kVectors; ++i) magnitudes = larger_magnitude(magnitudes, x[i] = load(from + i * kLanes));
  // As integers, so that a NaN is the largest and reaches the scale.
  const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(IntTag(), as_ints(magnitudes))));
  constexpr float kSmallest = 128 * std::numeric_limits<float>::min();
  const Vec factor = splat(largest >= kSmallest ? 127 / largest : 0);
  const hn::Rebind<std::int8_t, Tag> bytes;
  IntVec total = hn::Zero(IntTag());
  TINDRA_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const auto rounded = hn::DemoteTo(bytes, hn::NearestInt(hn::Mul(x[i], factor)));
    hn::StoreU(rounded, bytes, reinterpret_cast<std::int8_t*>(to.words) + i * kLanes);
    total = hn::Add(total, hn::PromoteTo(IntTag(), rounded));
  }
  const std::int32_t sum = hn::GetLane(hn::SumOfLanes(IntTag(), total));
  const auto half = static_cast<std::uint16_t>(-middle / 2 * sum);
  to.start = sums_in_halves ? static_cast<std::int32_t>(half * 0x00010001U) : -middle * sum;
  // Rounding has lost the sign of an infinity.
  to.scale = std::isinf(largest) ? std::numeric_limits<float>::quiet_NaN() : largest * (1.0F / 127);
  to.sum = to.scale * static_cast<float>(sum);
}

template <int kGroup>
void round_groups(const NarrowShape& shape, ByteProducts products, ConstRows a, Index rows, RoundedGroup* tiles) {
  const Index depth = shape.depth;
  const std::int32_t middle = shape.weights == DType::kUInt4 ? 8 : 128;
  for (Index row = 0; row < rows; ++row) {
    RoundedGroup* to = tiles + row / kRoundedRows * kRoundedRows * shape.groups() + row % kRoundedRows;
    for (Index first = 0; first < depth; first += kGroup, to += kRoundedRows) {
      const float* from = a.row(row) + first;
      float padded[kGroup];
      if (HWY_UNLIKELY(first + kGroup > depth)) {
        std::fill(std::copy_n(from, depth - first, padded), padded + kGroup, 0.0F);
        from = padded;
      }
      round_group<kGroup>(from, *to, middle, products == ByteProducts::kPairs);
    }
  }
}

}  // namespace

Index rows_in_rounded_tile() { return kRoundedRows; }

Index floats_in_rounded_tile(const NarrowShape& shape) {
  return shape.groups() * kRoundedRows * Index{sizeof(RoundedGroup) / sizeof(float)};
}

void round_rows(const NarrowShape& shape, ByteProducts products, ConstRows a, Index rows, float* prepared) {
  if constexpr (kMayHaveBytePairs || kMayHaveByteQuads) {
    (shape.group() == 16 ? round_groups<16> : round_groups<32>)(shape, products, a, rows,
                                                                reinterpret_cast<RoundedGroup*>(prepared));
  }
}

void multiply_rounded_rows(const NarrowProduct& product, ByteProducts products) {
  const NarrowShape& shape = *product.shape;
  const auto& kernels = products == ByteProducts::kPairs ? kRoundedKernels<ByteProducts::kPairs, 4>
                        : shape.weights == DType::kUInt4 ? kRoundedKernels<ByteProducts::kQuads, 4>
                                                         : kRoundedKernels<ByteProducts::kQuads, 8>;
  multiply_narrow_tiles(product, kernels, shape.groups(), HWY_NAMESPACE::floats_in_rounded_tile(shape));
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

Index rows_in_rounded_tile() { return TINDRA_DISPATCH(rows_in_rounded_tile)(); }
Index floats_in_rounded_tile(const NarrowShape& shape) { return TINDRA_DISPATCH(floats_in_rounded_tile)(shape); }

void round_rows(const NarrowShape& shape, ByteProducts products, ConstRows a, Index rows, float* prepared) {
  TINDRA_DISPATCH(round_rows)(shape, products, a, rows, prepared);
}

void multiply_rounded_rows(const NarrowProduct& product, ByteProducts products) {
  TINDRA_DISPATCH(multiply_rounded_rows)(product, products);
}

}  // namespace tindra::kernels
#endif
