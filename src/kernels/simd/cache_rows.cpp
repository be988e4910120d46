#include "kernels/simd/cache_rows.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/cache_rows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "kernels/simd/halves-inl.hpp"
#include "kernels/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

constexpr Index kLineBytes = 64;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void store_four_sums(const Vec (&parts)[4], float* to) {
  for (int i = 0; i < 4; ++i) to[i] = sum_of(parts[i]);
}
#else
template <class AnyTag>
HWY_INLINE void store_folded(AnyTag tag, hn::Vec<AnyTag> sums, float* to) {
  if constexpr (hn::MaxLanes(AnyTag()) == 4) {
    hn::StoreU(sums, tag, to);
  } else {
    const hn::Half<AnyTag> half;
    store_folded(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)), to);
  }
}

// The sum of each vector's lanes, in a third of the instructions that four separate sums take.
HWY_INLINE void store_four_sums(const Vec (&parts)[4], float* to) {
  const hn::Repartition<std::uint64_t, Tag> pairs;
  const auto mix = [&](Vec a, Vec b) TINDRA_INLINE_LAMBDA {
    return hn::BitCast(pairs, hn::Add(hn::InterleaveLower(Tag(), a, b), hn::InterleaveUpper(Tag(), a, b)));
  };
  const auto first = mix(parts[0], parts[1]);
  const auto second = mix(parts[2], parts[3]);
  store_folded(Tag(),
               hn::Add(hn::BitCast(Tag(), hn::InterleaveLower(pairs, first, second)),
                       hn::BitCast(Tag(), hn::InterleaveUpper(pairs, first, second))),
               to);
}
#endif

template <class Element, int kRows>
HWY_INLINE void score_four_keys(const Element* const (&keys)[4], Index width, ConstRows queries, Rows scores) {
  Vec sums[kRows][4];
  TINDRA_UNROLL
  for (int i = 0; i < 4 * kRows; ++i) sums[i / 4][i % 4] = zero();
  for_each_vector(width, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    Vec query[kRows];
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) query[row] = load(queries.row(row) + at, lanes);
    TINDRA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vec key = held(load(keys[i] + at, lanes));
      TINDRA_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][i] = hn::MulAdd(query[row], key, sums[row][i]);
    }
  });
  TINDRA_UNROLL
  for (int row = 0; row < kRows; ++row) store_four_sums(sums[row], scores.row(row));
}

// Three rows of four sums fit in sixteen registers.
template <class Visit>
HWY_INLINE void for_each_few_rows(Index rows, const Visit& visit) {
  Index row = 0;
  for (; row + 3 <= rows; row += 3) visit(row, std::integral_constant<int, 3>());
  if (rows - row == 2) visit(row, std::integral_constant<int, 2>());
  if (rows - row == 1) visit(row, std::integral_constant<int, 1>());
}

template <class Element>
void score_keys_of(const CacheRows& keys, ConstRows queries, Index rows, Rows scores, const std::byte* upcoming) {
  const auto* const data = reinterpret_cast<const Element*>(keys.data);
  const Index width = keys.width;
  const Index row_bytes = width * Index{sizeof(Element)};
  for (Index first = 0; first < keys.count; first += 4) {
    for (Index at = 0; at < 4 * row_bytes; at += kLineBytes)
      __builtin_prefetch(upcoming + first * row_bytes + at, 0, 2);
    const auto key = [&](Index i) { return data + std::min(first + i, keys.count - 1) * width; };
    const Element* const four[] = {key(0), key(1), key(2), key(3)};
    for_each_few_rows(rows, [&]<int kRows>(Index row, std::integral_constant<int, kRows>) TINDRA_INLINE_LAMBDA {
      score_four_keys<Element, kRows>(four, width, queries.from(row), scores.from(row, first));
    });
  }
}

template <class Element>
void add_weighted_values_of(const CacheRows& values, ConstRows weights, Index rows, Rows sums,
                            const std::byte* upcoming) {
  const auto* const data = reinterpret_cast<const Element*>(values.data);
  const Index width = values.width;
  const Index count = values.count;
  for_each_few_rows(rows, [&]<int kRows>(Index first, std::integral_constant<int, kRows>) TINDRA_INLINE_LAMBDA {
    for_each_bundle(width,
                    [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
                      constexpr Index kBytes = kCount * kLanes * Index{sizeof(Element)};
                      Vec totals[kRows * kCount];
                      const auto place = [&](int i) { return sums.row(first + i / kCount) + at + i % kCount * kLanes; };
                      TINDRA_UNROLL
                      for (int i = 0; i < kRows * kCount; ++i) totals[i] = load(place(i), lanes);
                      for (Index key = 0; key < count; ++key) {
                        TINDRA_UNROLL
                        for (Index line = 0; line < kBytes; line += kLineBytes)
                          __builtin_prefetch(upcoming + (key * width + at) * Index{sizeof(Element)} + line, 0, 2);
                        TINDRA_UNROLL
                        for (int v = 0; v < kCount; ++v) {
                          const Vec value = held(load(data + key * width + at + v * kLanes, lanes));
                          TINDRA_UNROLL
                          for (int row = 0; row < kRows; ++row)
                            totals[row * kCount + v] =
                                hn::MulAdd(splat(weights.row(first + row)[key]), value, totals[row * kCount + v]);
                        }
                      }
                      TINDRA_UNROLL
                      for (int i = 0; i < kRows * kCount; ++i) store(totals[i], place(i), lanes);
                    });
  });
}

}  // namespace

void score_keys(const CacheRows& keys, ConstRows queries, Index rows, Rows scores, const std::byte* upcoming) {
  (keys.is_half ? score_keys_of<std::uint16_t> : score_keys_of<float>)(keys, queries, rows, scores, upcoming);
}

void add_weighted_values(const CacheRows& values, ConstRows weights, Index rows, Rows sums, const std::byte* upcoming) {
  (values.is_half ? add_weighted_values_of<std::uint16_t> : add_weighted_values_of<float>)(values, weights, rows, sums,
                                                                                           upcoming);
}

void widen_cache_rows(const CacheRows& rows, float* out) {
  const auto* const halves = reinterpret_cast<const std::uint16_t*>(rows.data);
  const auto* const floats = reinterpret_cast<const float*>(rows.data);
  for_each_vector(rows.count * rows.width, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    store(rows.is_half ? load(halves + at, lanes) : load(floats + at, lanes), out + at, lanes);
  });
}

float take_scores(RunningSoftmax& softmax, float* scores, Index count, float halvings) {
  Vec maxima = splat(softmax.largest);
  for_each_vector(count, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    maxima = at_least(maxima, first_or(load(scores + at, lanes), lanes, maxima));
  });
  const float largest = largest_of(maxima);
  // While every key is hidden there is nothing to subtract, and every weight is zero.
  const Vec shift = splat(largest == -kInfinity ? 0 : largest);
  const auto exp_below = [&](Vec x, float halved) TINDRA_INLINE_LAMBDA {
    return exp2_of_negative(hn::Mul(hn::Sub(x, shift), splat(kLog2E)), halved);
  };
  Vec sums = zero();
  for_each_vector(count, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    const Vec weights = exp_below(load(scores + at, lanes), halvings);
    store(weights, scores + at, lanes);
    sums = hn::Add(sums, first_or(weights, lanes, zero()));
  });
  const float shrinking = hn::GetLane(exp_below(splat(softmax.largest), 0));
  softmax = {largest, softmax.sum * shrinking + sum_of(sums)};
  return shrinking;
}

void copy_past_caches(const std::byte* from, std::byte* to, Index bytes) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  const Index head = std::min<Index>(bytes, static_cast<Index>(-reinterpret_cast<std::uintptr_t>(to) % kLineBytes));
  const Index end = head + (bytes - head) / kLineBytes * kLineBytes;
  std::memcpy(to, from, head);
  for (Index at = head; at < end; at += 4 * kLanes)
    hn::Stream(load(reinterpret_cast<const float*>(from + at)), Tag(), reinterpret_cast<float*>(to + at));
  std::memcpy(to + end, from + end, bytes - end);
#else
  std::memcpy(to, from, bytes);
#endif
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void score_keys(const CacheRows& keys, ConstRows queries, Index rows, Rows scores, const std::byte* upcoming) {
  TINDRA_DISPATCH(score_keys)(keys, queries, rows, scores, upcoming);
}

void add_weighted_values(const CacheRows& values, ConstRows weights, Index rows, Rows sums, const std::byte* upcoming) {
  TINDRA_DISPATCH(add_weighted_values)(values, weights, rows, sums, upcoming);
}

void widen_cache_rows(const CacheRows& rows, float* out) { TINDRA_DISPATCH(widen_cache_rows)(rows, out); }

float take_scores(RunningSoftmax& softmax, float* scores, Index count, float halvings) {
  return TINDRA_DISPATCH(take_scores)(softmax, scores, count, halvings);
}

void copy_past_caches(const std::byte* from, std::byte* to, Index bytes) {
  TINDRA_DISPATCH(copy_past_caches)(from, to, bytes);
}

void finish_copies() { hwy::FlushStream(); }

}  // namespace tindra::kernels
#endif
