#include "kernels/simd/words.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/words.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// `centred(row, channel, lanes)` gives quantised values less their zero point. What pads a word meets zero weights.
template <class Element, class Centred>
HWY_INLINE void write_elements(const WordFormat& format, Rows out, Index rows, const Centred& centred) {
  constexpr auto kPerWord = static_cast<Index>(sizeof(float) / sizeof(Element));
  const hn::Rebind<Element, Tag> elements;
  const IntVec offset = hn::Set(IntTag(), format.zero_point_in_words());
  const Index words = format.words_per_group();
  const Index groups = format.groups;
  const Index channels = format.channels;
  for (Index row = 0; row < rows; ++row) {
    for (Index group = 0; group < groups; ++group) {
      auto* to = reinterpret_cast<Element*>(out.row(row) + group * words);
      for_each_vector(channels, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        const auto narrow = hn::DemoteTo(elements, hn::Add(centred(row, group * channels + at, lanes), offset));
        if (lanes == kLanes) return hn::StoreU(narrow, elements, to + at);
        Element part[std::max(kLanes, kPerWord)];
        hn::StoreU(narrow, elements, part);
        for (Index i = 0; i < lanes; i += kPerWord) std::memcpy(to + at + i, part + i, sizeof(float));
      });
    }
  }
}

template <class Centred>
HWY_INLINE void write_words(const WordFormat& format, Rows out, Index rows, const Centred& centred) {
  if (format.arithmetic == Arithmetic::kQuads) return write_elements<std::uint8_t>(format, out, rows, centred);
  write_elements<std::int16_t>(format, out, rows, centred);
}

}  // namespace

void bytes_to_words(const WordFormat& format, RowsOf<const std::uint8_t> in, Rows out, Index rows) {
  // Flipping the top bit makes a signed byte an unsigned one that is 128 larger.
  const IntVec flip = hn::Set(IntTag(), format.is_signed ? 128 : 0);
  const IntVec zero_point = hn::Add(hn::Set(IntTag(), format.zero_point), flip);
  write_words(format, out, rows, [&](Index row, Index channel, auto lanes) TINDRA_INLINE_LAMBDA {
    std::uint8_t bytes[kLanes] = {};
    std::memcpy(bytes, in.row(row) + channel, lanes);
    const IntVec values = hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), bytes));
    return hn::Sub(hn::Xor(values, flip), zero_point);
  });
}

void quantize_to_words(const WordFormat& format, float scale, ConstRows in, Rows out, Index rows) {
  const Vec lowest = splat(static_cast<float>((format.is_signed ? -128 : 0) - format.zero_point));
  const Vec highest = hn::Add(lowest, splat(255));
  write_words(format, out, rows, [&](Index row, Index channel, auto lanes) TINDRA_INLINE_LAMBDA {
    const Vec steps = hn::Div(load(in.row(row) + channel, lanes), splat(scale));
    return hn::NearestInt(at_most(at_least(hn::IfThenZeroElse(hn::IsNaN(steps), steps), lowest), highest));
  });
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

Index WordFormat::words_per_group() const {
  return (channels + elements_per_word(arithmetic) - 1) / elements_per_word(arithmetic);
}

std::int32_t WordFormat::zero_point_in_words() const {
  return arithmetic == Arithmetic::kQuads ? zero_point + (is_signed ? 128 : 0) : 0;
}

void bytes_to_words(const WordFormat& format, RowsOf<const std::uint8_t> in, Rows out, Index rows) {
  TINDRA_DISPATCH(bytes_to_words)(format, in, out, rows);
}

void quantize_to_words(const WordFormat& format, float scale, ConstRows in, Rows out, Index rows) {
  TINDRA_DISPATCH(quantize_to_words)(format, scale, in, out, rows);
}

}  // namespace tindra::kernels
#endif
