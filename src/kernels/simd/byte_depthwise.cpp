#include "kernels/simd/byte_depthwise.hpp"

#include "kernels/simd/targets.hpp"
#include "kernels/simd/window_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) || HWY_ARCH_ARM_A64
namespace {

// Interleaving works within each 128 bits, so those must first get the bytes that they will make words of.
HWY_INLINE IntVec dealt_out(IntVec bytes) {
  HWY_ALIGN static constexpr std::int32_t kOf8[] = {0, 2, 4, 6, 1, 3, 5, 7};
  HWY_ALIGN static constexpr std::int32_t kOf16[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return kLanes == 4 ? bytes : hn::TableLookupLanes(bytes, hn::SetTableIndices(IntTag(), kLanes == 8 ? kOf8 : kOf16));
}

HWY_INLINE void store_interleaved(const IntVec (&lines)[4], float* words) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  const hn::Repartition<std::uint16_t, Tag> halves;
  const auto zipped = [&](int first, bool upper) TINDRA_INLINE_LAMBDA {
    const auto a = hn::BitCast(bytes, lines[first]);
    const auto b = hn::BitCast(bytes, lines[first + 1]);
    return hn::BitCast(halves, upper ? hn::InterleaveUpper(bytes, a, b) : hn::InterleaveLower(bytes, a, b));
  };
  TINDRA_UNROLL
  for (int half = 0; half < 2; ++half, words += 2 * kLanes) {
    store(hn::BitCast(Tag(), hn::InterleaveLower(halves, zipped(0, half == 1), zipped(2, half == 1))), words);
    store(hn::BitCast(Tag(), hn::InterleaveUpper(halves, zipped(0, half == 1), zipped(2, half == 1))), words + kLanes);
  }
}

// The unsigned words of `count` input pixels from `first`, for one vector of bytes from `channel` on.
template <class Words>
HWY_INLINE void interleave_lines(const ByteDepthwiseRow& row, const std::uint8_t* const* lines, Index channel,
                                 Words lanes, Index first, Index count, float* words) {
  const IntVec padding = splat_int(static_cast<std::int32_t>(row.grid.unsigned_zero() * 0x01010101U));
  const bool is_signed = row.grid.flip() != 0;
  const std::uint8_t* const from[] = {lines[0], lines[1], lines[2], lines[3]};
  const Index size = row.width.input;
  const Index pitch = row.pitch;
  for (Index x = first, at = channel + first * pitch; x < first + count; ++x, at += pitch, words += kDepthwiseBand) {
    IntVec bytes[4] = {padding, padding, padding, padding};
    TINDRA_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (from[i] == nullptr || HWY_UNLIKELY(!is_inside(x, size))) continue;
      bytes[i] = dealt_out(load_unaligned_words(from[i] + at, lanes));
      if (is_signed) bytes[i] = hn::Xor(bytes[i], splat_int(~0x7F7F7F7F));
    }
    store_interleaved(bytes, words);
  }
}

template <ByteDot kDot, int kRun>
HWY_NOINLINE void multiply_words(const ByteDepthwiseRow& row, Index band, Index channels, Index plane_floats) {
  const Index step = row.width.stride * kDepthwiseBand;
  const Index tap_step = row.width.dilation * kDepthwiseBand;
  const Index taps = row.width.kernel;
  const auto planes = static_cast<Index>(row.lines.size()) / kWordBytes;
  const RowsOf<const std::int32_t> weights = row.weights.from(0, band);
  const Rows out = row.sums.from(0, band);
  for (Index at = 0; at < channels; at += kLanes) {
    const IntVec start = hn::Mul(load_words(weights.row(planes * taps) + at), splat_int(-row.grid.unsigned_zero()));
    for (Index x = 0, count = row.end - row.first; x < count; x += kRun) {
      IntVec sums[kRun];
      TINDRA_UNROLL
      for (IntVec& sum : sums) sum = start;
      const std::int32_t* factors = weights.data + at;
      for (Index plane = 0; plane < planes; ++plane) {
        const float* words = row.scratch + plane * plane_floats + x * step + at;
        for (Index tap = 0; tap < taps; ++tap, words += tap_step, factors += weights.pitch) {
          const IntVec factor = load_words(factors);
          TINDRA_UNROLL
          for (int i = 0; i < kRun; ++i) {
            const IntVec bytes = load_words(words + i * step);
            sums[i] = kDot == ByteDot::kQuads ? add_byte_quads(bytes, factor, sums[i])
                                              : add_in_place(sums[i], sum_of_halves(byte_pairs(bytes, factor)));
          }
        }
      }
      float* to = out.row(x) + at;
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i, to = opaque(to) + out.pitch) store_words(sums[i], to);
    }
  }
}

}  // namespace

void byte_depthwise_row(const ByteDepthwiseRow& row) {
  const Index first = row.width.source(row.first, 0);
  const Index inputs = row.width.source(row.end - 1, row.width.kernel - 1) + 1 - first;
  const Index plane_floats = depthwise_scratch_floats(row.width, row.end - row.first, kWordBytes);
  const bool runs_by_seven = window_run_for(row.end - row.first) == 7;
  const auto multiply = kMayHaveByteQuads && row.dot == ByteDot::kQuads
                            ? (runs_by_seven ? multiply_words<ByteDot::kQuads, 7> : multiply_words<ByteDot::kQuads, 8>)
                            : (runs_by_seven ? multiply_words<ByteDot::kPairs, 7> : multiply_words<ByteDot::kPairs, 8>);
  for (Index band = 0; band < row.channels; band += kDepthwiseBand) {
    const Index channels = std::min(kDepthwiseBand, row.channels - band);
    for (std::size_t line = 0; line < row.lines.size(); line += kWordBytes) {
      float* const words = row.scratch + static_cast<Index>(line) / kWordBytes * plane_floats;
      for_each_vector(channels / kWordBytes, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        interleave_lines(row, &row.lines[line], band + at * kWordBytes, lanes, first, inputs, words + at * kWordBytes);
      });
    }
    multiply(row, band, channels, plane_floats);
  }
}
#else
void byte_depthwise_row(const ByteDepthwiseRow& /*row*/) {}  // It has neither of the two ways to multiply.
#endif

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void byte_depthwise_row(const ByteDepthwiseRow& row) { TINDRA_DISPATCH(byte_depthwise_row)(row); }

}  // namespace tindra::kernels
#endif
