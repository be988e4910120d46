#include "kernels/simd/byte_products.hpp"

#include <utility>

#include "base/checked.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
constexpr Index kVectorBytes = kLanes * kWordBytes;

// The other ways need registers for what lies between their instructions.
constexpr int tile_rows(ByteDot dot) {
  return !HWY_ARCH_WASM && (dot == ByteDot::kQuads || dot == ByteDot::kSignedQuads || dot == ByteDot::kHalves) ? 6 : 4;
}

HWY_INLINE IntVec splat_word(const std::uint8_t* from) {
  std::int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return splat_int(word);
}

// Bytes 0 and 2 of each word, and bytes 1 and 3, as 16-bit integers.
struct Widened {
  IntVec even;
  IntVec odd;
};

HWY_INLINE Widened widen_unsigned(IntVec words) {
  const IntVec mask = splat_int(0x00FF00FF);
  return {hn::And(words, mask), hn::And(hn::ShiftRight<8>(words), mask)};
}

HWY_INLINE Widened widen_signed(IntVec words) {
#if HWY_TARGET == HWY_SCALAR
  const auto extended = [](IntVec halves) {
    return hn::Or(halves, hn::Mul(hn::ShiftRight<7>(hn::And(halves, splat_int(0x00800080))), splat_int(0xFF00)));
  };
  return {extended(widen_unsigned(words).even), extended(widen_unsigned(words).odd)};
#else
  const auto halves = hn::BitCast(hn::Repartition<std::int16_t, Tag>(), words);
  return {hn::BitCast(IntTag(), hn::ShiftRight<8>(hn::ShiftLeft<8>(halves))),
          hn::BitCast(IntTag(), hn::ShiftRight<8>(halves))};
#endif
}

template <ByteDot kDot, int kRows, int kVectors>
HWY_INLINE void add_step(const std::uint8_t* const (&a)[kRows], Index at, const std::int8_t* weights,
                         IntVec (&sums)[kRows][kVectors]) {
  IntVec b[kVectors];
  [[maybe_unused]] IntVec more[kVectors];
  TINDRA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    b[v] = load_words(weights + v * kVectorBytes);
    if constexpr (kDot == ByteDot::kDoublePairs) more[v] = load_words(weights + (kVectors + v) * kVectorBytes);
    if constexpr (kDot == ByteDot::kWidened) {
      more[v] = widen_signed(b[v]).odd;
      b[v] = widen_signed(b[v]).even;
    }
  }
  TINDRA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const IntVec word = splat_word(a[row] + at);
    TINDRA_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      IntVec& sum = sums[row][v];
      if constexpr (kDot == ByteDot::kQuads) {
        sum = add_byte_quads(word, b[v], sum);
      } else if constexpr (kDot == ByteDot::kSignedQuads) {
        sum = add_signed_quads(hn::Xor(word, splat_int(~0x7F7F7F7F)), b[v], sum);
      } else if constexpr (kDot == ByteDot::kHalves) {
        sum = add_in_place(sum, pair_products(word, b[v]));
      } else if constexpr (kDot == ByteDot::kWidened) {
        const Widened halves = widen_unsigned(word);
        sum = add_in_place(sum, hn::Add(pair_products(halves.even, b[v]), pair_products(halves.odd, more[v])));
      } else if constexpr (kHasRelaxedDot) {
        sum = add_signed_quads(word, b[v], sum);
      } else {
        IntVec pairs = byte_pairs(word, b[v]);
        if constexpr (kDot == ByteDot::kDoublePairs)
          pairs = add_byte_pairs(splat_word(a[row] + at + kWordBytes), more[v], pairs);
        sum = add_in_place(sum, sum_of_halves(pairs));
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void add_extra_steps(const BytePanelProduct& product, const std::uint8_t* const (&a)[kRows],
                                IntVec (&sums)[kRows][kVectors]) {
  const Index* at = product.extra_offsets;
  const std::int8_t* weights = product.extra_weights;
  TINDRA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    IntVec column[kRows][1];
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) column[row][0] = sums[row][v];
    for (std::int32_t i = product.extra_starts[v]; i != product.extra_starts[v + 1]; ++i, weights += kVectorBytes)
      add_step<ByteDot::kPairs>(a, *at++, weights, column);
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) sums[row][v] = column[row][0];
  }
}

// Memory that the inner loop fetches as it goes.
struct WeightsAhead {
  const char* next;
  Index step;
};

// Rows `first` to `end` - 1, which are whole tiles.
template <ByteDot kDot, int kRows, int kVectors>
HWY_NOINLINE void multiply_byte_tiles(const BytePanelProduct& product, Index first, Index end, WeightsAhead& upcoming) {
  constexpr Index kSteps = kDot == ByteDot::kDoublePairs ? 2 : 1;
  constexpr Index kWeightBytes = kSteps * kVectors * kVectorBytes;
  constexpr Index kLine = 64;
  // So few rows leave time for nothing but streaming the panel, and the hardware alone does not look far enough ahead.
  constexpr bool kStreams = kRows <= 2;
  constexpr Index kStreamingDistance = 2048;
  const SegmentedRows& rows = product.a;
  const IntVec minus_zero = splat_int((kDot == ByteDot::kSignedQuads ? 128 : 0) - rows.zero_point);
  IntVec start[kVectors];
  TINDRA_UNROLL
  for (int v = 0; v < kVectors; ++v) start[v] = hn::Mul(load_words(product.column_sums + v * kLanes), minus_zero);
  const Index depth = round_up(rows.depth, kSteps * kWordBytes);
  WeightsAhead ahead = upcoming;
  for (; first != end; first += kRows) {
    const std::uint8_t* a[kRows];
    IntVec sums[kRows][kVectors];
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      a[row] = rows.data + rows.offsets[first + row];
      TINDRA_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row][v] = start[v];
    }
    const std::int8_t* weights = product.panel;
    for (const Index segment : rows.segments) {
      for (Index at = segment; at != segment + depth; at += kSteps * kWordBytes, weights += kWeightBytes) {
        if constexpr (!HWY_ARCH_WASM && kStreams) {
          TINDRA_UNROLL
          for (Index line = 0; line < kWeightBytes; line += kLine)
            __builtin_prefetch(weights + kStreamingDistance + line);
        } else if constexpr (!HWY_ARCH_WASM) {
          __builtin_prefetch(std::exchange(ahead.next, opaque(ahead.next) + ahead.step), 0, 2);
        }
        add_step<kDot>(a, at, weights, sums);
      }
    }
    if constexpr (kDot == ByteDot::kPairs || kDot == ByteDot::kDoublePairs) {
      if (product.extra_starts != nullptr) add_extra_steps(product, a, sums);
    }
    float* out = product.sums.row(first);
    const Index pitch = product.sums.pitch;
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row, out = opaque(out) + pitch) {
      TINDRA_UNROLL
      for (int v = 0; v < kVectors; ++v) store_words(sums[row][v], out + v * kLanes);
    }
  }
  upcoming = ahead;
}

template <ByteDot kDot, int kVectors = kPanelVectors>
void multiply_by(const BytePanelProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.width < kVectors * kLanes) return multiply_by<kDot, kVectors - 1>(product);
  }
  constexpr int kRows = tile_rows(kDot);
  const auto rows = static_cast<Index>(product.a.offsets.size());
  const Index whole = rows / kRows * kRows;
  const Index even = rows / 2 * 2;
  const Index turns = rows / kRows * static_cast<Index>(product.a.segments.size()) *
                      ceil_div(product.a.depth, steps_at_once(kDot) * kWordBytes);
  WeightsAhead ahead{reinterpret_cast<const char*>(product.panel), 0};
  if (product.upcoming.bytes > 0 && turns > 0) {
    const float share = static_cast<float>(product.upcoming.bytes) / static_cast<float>(turns);
    ahead = {static_cast<const char*>(product.upcoming.data), std::min<Index>(static_cast<Index>(share) + 1, 64)};
  }
  if (whole != 0) multiply_byte_tiles<kDot, kRows, kVectors>(product, 0, whole, ahead);
  // Two rows leave the multipliers waiting, so four that are left of six go together.
  constexpr int kRest = kRows - 2;
  if (even - whole == kRest)
    multiply_byte_tiles<kDot, kRest, kVectors>(product, whole, even, ahead);
  else if (even != whole)
    multiply_byte_tiles<kDot, 2, kVectors>(product, whole, even, ahead);
  if (rows != even) multiply_byte_tiles<kDot, 1, kVectors>(product, even, rows, ahead);
}

template <ByteDot kDot, bool kIsCompiled>
HWY_INLINE void multiply_if(const BytePanelProduct& product) {
  if constexpr (kIsCompiled) multiply_by<kDot>(product);
}

}  // namespace

void multiply_byte_panel(const BytePanelProduct& product) {
  using enum ByteDot;
  switch (product.dot) {
    case kWidened: return multiply_by<kWidened>(product);
    case kHalves: return multiply_if<kHalves, (kLanes > 1)>(product);
    case kPairs: return multiply_if<kPairs, (kMayHaveBytePairs || kHasRelaxedDot)>(product);
    case kDoublePairs: return multiply_if<kDoublePairs, kMayHaveBytePairs>(product);
    case kQuads: return multiply_if<kQuads, kMayHaveByteQuads>(product);
    case kSignedQuads: return multiply_if<kSignedQuads, kMayHaveSignedQuads>(product);
  }
}

TileShape byte_tile_shape(ByteDot dot) { return {kLanes, tile_rows(dot), kPanelVectors * kLanes}; }

void sum_byte_rows(const SegmentedRows& a, std::int32_t* row_sums) {
  const auto depth = static_cast<std::uint32_t>(a.depth) * static_cast<std::uint32_t>(a.segments.size());
  for (const Index offset : a.offsets) {
    IntVec total = hn::Zero(IntTag());
    std::uint32_t rest = 0;
    for (const Index segment : a.segments) {
      const std::uint8_t* const bytes = a.data + offset + segment;
      for_each_vector(a.depth / kWordBytes, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        const Widened halves = widen_unsigned(load_unaligned_words(bytes + at * kWordBytes, lanes));
        total = hn::Add(total, sum_of_halves(hn::Add(halves.even, halves.odd)));
      });
      for (Index at = a.depth / kWordBytes * kWordBytes; at < a.depth; ++at) rest += bytes[at];
    }
    rest += static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(IntTag(), total)));
    *row_sums++ = static_cast<std::int32_t>(rest - depth * static_cast<std::uint32_t>(a.zero_point));
  }
}

void subtract_zero_points(std::span<const std::int32_t> row_sums, const std::int32_t* zero_points, Rows sums,
                          Index columns) {
  for (const std::int32_t row_sum : row_sums) {
    for (Index at = 0; at < columns; at += kLanes) {
      const IntVec excess = hn::Mul(load_words(zero_points + at), splat_int(row_sum));
      store_words(hn::Sub(load_words(sums.data + at), excess), sums.data + at);
    }
    sums.data += sums.pitch;
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void multiply_byte_panel(const BytePanelProduct& product) { TINDRA_DISPATCH(multiply_byte_panel)(product); }
TileShape byte_tile_shape(ByteDot dot) { return TINDRA_DISPATCH(byte_tile_shape)(dot); }
void sum_byte_rows(const SegmentedRows& a, std::int32_t* row_sums) { TINDRA_DISPATCH(sum_byte_rows)(a, row_sums); }

void subtract_zero_points(std::span<const std::int32_t> row_sums, const std::int32_t* zero_points, Rows sums,
                          Index columns) {
  TINDRA_DISPATCH(subtract_zero_points)(row_sums, zero_points, sums, columns);
}

}  // namespace tindra::kernels
#endif
