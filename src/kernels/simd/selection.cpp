#include "kernels/simd/selection.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/selection.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

void mask_rows(ConstRows in, float scale, RowsOf<const std::uint8_t> mask, Masking masking, Rows out, Index rows,
               Index columns) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  const hn::RebindToSigned<Tag> words;
  const Vec filler = splat(masking.filler);
  for (Index row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      std::uint8_t flags[kLanes] = {};
      std::memcpy(flags, mask.row(row) + at, lanes);
      const auto is_false =
          hn::RebindMask(Tag(), hn::Eq(hn::PromoteTo(words, hn::LoadU(bytes, flags)), hn::Zero(words)));
      const Vec scaled = hn::Mul(load(in.row(row) + at, lanes), splat(scale));
      store(masking.keeps ? hn::IfThenElse(is_false, filler, scaled) : hn::IfThenElse(is_false, scaled, filler),
            out.row(row) + at, lanes);
    });
  }
}

Index find_in_row(const float* row, Index columns, float value, bool last) {
  Index found = -1;
  for (Index at = 0; at < columns && (last || found < 0); at += kLanes) {
    const Index lanes = std::min(kLanes, columns - at);
    const Vec values = load(row + at, lanes);
    const auto equal = std::isnan(value) ? hn::IsNaN(values) : hn::Eq(values, splat(value));
    for (auto left = hn::And(equal, hn::FirstN(Tag(), lanes)); !hn::AllFalse(Tag(), left) && (last || found < 0);) {
      const Index lane = hn::FindFirstTrue(Tag(), left);
      found = at + lane;
      left = hn::AndNot(hn::FirstN(Tag(), lane + 1), left);
    }
  }
  return found;
}

void locate_maxima(const float* plane, std::span<const std::int32_t> lines, const Sweep& width, float* maxima,
                   std::int32_t* places) {
  const auto ints = [](Index value)
                        TINDRA_INLINE_LAMBDA { return hn::Set(IntTag(), static_cast<std::int32_t>(value)); };
  const IntVec spread = hn::Mul(hn::Iota(IntTag(), 0), ints(width.stride));
  for (Index x = 0; x < width.output; x += kLanes) {
    Vec best = splat(-kInfinity);
    IntVec place = ints(-1);
    for (const std::int32_t line : lines) {
      for (Index tap = 0; tap < width.kernel; ++tap) {
        const IntVec column = hn::Add(spread, ints(width.source(x, tap)));
        const IntVec inside = hn::Min(hn::Max(column, ints(0)), ints(width.input - 1));
        const IntVec offset = hn::Add(inside, ints(line));
        const Vec value = hn::GatherIndex(Tag(), plane, offset);
        const auto beats = hn::Or(hn::Gt(value, best), hn::AndNot(hn::IsNaN(best), hn::IsNaN(value)));
        const auto wins =
            hn::And(hn::Eq(column, inside), hn::Or(hn::RebindMask(IntTag(), beats), hn::Lt(place, ints(0))));
        best = hn::IfThenElse(hn::RebindMask(Tag(), wins), value, best);
        place = hn::IfThenElse(wins, offset, place);
      }
    }
    const Index lanes = std::min(kLanes, width.output - x);
    store(best, maxima + x, lanes);
    hn::StoreU(place, IntTag(), places + x);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void mask_rows(ConstRows in, float scale, RowsOf<const std::uint8_t> mask, Masking masking, Rows out, Index rows,
               Index columns) {
  TINDRA_DISPATCH(mask_rows)(in, scale, mask, masking, out, rows, columns);
}

Index find_in_row(const float* row, Index columns, float value, bool last) {
  return TINDRA_DISPATCH(find_in_row)(row, columns, value, last);
}

void locate_maxima(const float* plane, std::span<const std::int32_t> lines, const Sweep& width, float* maxima,
                   std::int32_t* places) {
  TINDRA_DISPATCH(locate_maxima)(plane, lines, width, maxima, places);
}

}  // namespace tindra::kernels
#endif
