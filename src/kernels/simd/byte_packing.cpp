#include "kernels/simd/byte_packing.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_packing.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE IntVec signed_byte(IntVec words, int place) {
  return hn::ShiftRight<24>(hn::ShiftLeftSame(words, 24 - 8 * place));
}

HWY_INLINE IntVec in_every_byte(std::uint8_t byte) { return splat_int(static_cast<std::int32_t>(byte * 0x01010101U)); }

}  // namespace

void interleave_byte_rows(ConstByteRows in, Index rows, Index columns, std::uint8_t filler, BytePanel step) {
  for (Index at = 0; at < step.width; at += kLanes) {
    const Index lanes = std::min(columns - at, kLanes);
    IntVec words = in_every_byte(filler);
    for (Index row = rows; row-- > 0;) words = hn::Or(hn::ShiftLeft<8>(words), load_bytes(in.row(row) + at, lanes));
    store_words(hn::IfThenElse(hn::FirstN(IntTag(), lanes), words, in_every_byte(filler)), step.data + at * kWordBytes);
  }
}

void flip_and_survey(BytePanel panel, std::uint8_t flip, ColumnSurvey& survey) {
  for (Index at = 0; at < panel.width; at += kLanes) {
    IntVec lowest = hn::Zero(IntTag());
    IntVec highest = lowest;
    IntVec sums = lowest;
    for (Index step = 0; step < panel.steps; ++step) {
      std::int8_t* const place = panel.from(step).data + at * kWordBytes;
      const IntVec words = hn::Xor(load_words(place), in_every_byte(flip));
      store_words(words, place);
      TINDRA_UNROLL
      for (int i = 0; i < kWordBytes; ++i) {
        const IntVec weights = signed_byte(words, i);
        lowest = hn::Min(lowest, weights);
        highest = hn::Max(highest, weights);
        sums = hn::Add(sums, weights);
      }
    }
    store_words(lowest, survey.lowest + at);
    store_words(highest, survey.highest + at);
    store_words(sums, survey.sums + at);
  }
}

void shift_columns(BytePanel panel, Index depth, const std::int32_t* shifts) {
  for (Index first = 0; first < depth; first += kWordBytes) {
    for (Index at = 0; at < panel.width; at += kLanes) {
      std::int8_t* const place = panel.from(first / kWordBytes).data + at * kWordBytes;
      IntVec words = hn::Zero(IntTag());
      for (auto i = static_cast<int>(std::min(kWordBytes, depth - first)); i-- > 0;) {
        const IntVec shifted = hn::Sub(signed_byte(load_words(place), i), load_words(shifts + at));
        words = hn::Or(hn::ShiftLeft<8>(words), hn::And(shifted, splat_int(0xFF)));
      }
      store_words(words, place);
    }
  }
}

Index next_unsafe_step(BytePanel panel, Index column, Index first, Index together) {
  for (; first < panel.steps; first += together) {
    // The larger of the positive and the negative weights' sums is half of their sizes' sum and their own sum's size.
    IntVec twice_largest = hn::Zero(IntTag());
    TINDRA_UNROLL
    for (int pair = 0; pair < kWordBytes; pair += 2) {
      IntVec sum = hn::Zero(IntTag());
      IntVec sizes = sum;
      for (Index step = first; step < first + together; ++step) {
        const IntVec words = load_words(panel.from(step).data + column * kWordBytes);
        sum = hn::Add(sum, hn::Add(signed_byte(words, pair), signed_byte(words, pair + 1)));
        sizes = hn::Add(sizes, hn::Add(hn::Abs(signed_byte(words, pair)), hn::Abs(signed_byte(words, pair + 1))));
      }
      twice_largest = hn::Max(twice_largest, hn::Add(sizes, hn::Abs(sum)));
    }
    if (!hn::AllFalse(IntTag(), hn::Gt(twice_largest, splat_int(2 * kLargestSafeSum)))) return first;
  }
  return panel.steps;
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void interleave_byte_rows(ConstByteRows in, Index rows, Index columns, std::uint8_t filler, BytePanel step) {
  TINDRA_DISPATCH(interleave_byte_rows)(in, rows, columns, filler, step);
}

void flip_and_survey(BytePanel panel, std::uint8_t flip, ColumnSurvey& survey) {
  TINDRA_DISPATCH(flip_and_survey)(panel, flip, survey);
}

void shift_columns(BytePanel panel, Index depth, const std::int32_t* shifts) {
  TINDRA_DISPATCH(shift_columns)(panel, depth, shifts);
}

Index next_unsafe_step(BytePanel panel, Index column, Index first, Index together) {
  return TINDRA_DISPATCH(next_unsafe_step)(panel, column, first, together);
}

}  // namespace tindra::kernels
#endif
