#include "kernels/simd/small_trees.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/small_trees.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

// The place of the lowest set bit, plus 127: that bit alone as a float has it for its exponent.
HWY_INLINE IntVec biased_lowest_bit(IntVec bits) {
  const Vec lowest = hn::ConvertTo(Tag(), hn::And(bits, hn::Neg(bits)));
  return hn::ShiftRight<23>(as_ints(hn::Abs(lowest)));
}

void find_leaves_by_bits(const LeafTest* tests, std::span<const std::int32_t> word_starts, const std::int32_t* keys,
                         Index pitch, Index rows, std::int32_t* leaves) {
  constexpr int kVectors = kRowsPerBundle / kMaxLanes;
  const IntTag ints;
  for (Index row = 0; row < rows; row += kVectors * kLanes) {
    IntVec found[kVectors];
    TINDRA_UNROLL
    for (IntVec& leaf : found) leaf = hn::Zero(ints);
    for (std::size_t word = word_starts.size() - 1; word-- > 0;) {
      IntVec left[kVectors];
      TINDRA_UNROLL
      for (IntVec& bits : left) bits = hn::Set(ints, -1);
      for (const LeafTest& test : std::span(tests + word_starts[word], tests + word_starts[word + 1])) {
        const std::int32_t* column = opaque(keys + row + test.column * pitch);
        const IntVec threshold = hn::Set(ints, test.threshold);
        const IntVec lost = hn::Set(ints, test.lost);
        TINDRA_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          const auto is_above = hn::Gt(hn::LoadU(ints, column + i * kLanes), threshold);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
          left[i] = hn::IfThenElse(is_above, hn::AndNot(lost, left[i]), left[i]);  // One masked instruction.
#else
          left[i] = hn::AndNot(hn::IfThenElseZero(is_above, lost), left[i]);
#endif
        }
      }
      const IntVec first = hn::Set(ints, static_cast<std::int32_t>(word * kLeavesPerWord) - 127);
      TINDRA_UNROLL
      for (int i = 0; i < kVectors; ++i)
        found[i] =
            hn::IfThenElse(hn::Eq(left[i], hn::Zero(ints)), found[i], hn::Add(first, biased_lowest_bit(left[i])));
    }
    TINDRA_UNROLL
    for (int i = 0; i < kVectors; ++i) hn::StoreU(found[i], ints, leaves + row + i * kLanes);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void find_leaves_by_bits(const LeafTest* tests, std::span<const std::int32_t> word_starts, const std::int32_t* keys,
                         Index pitch, Index rows, std::int32_t* leaves) {
  TINDRA_DISPATCH(find_leaves_by_bits)(tests, word_starts, keys, pitch, rows, leaves);
}

}  // namespace tindra::kernels
#endif
