#include "kernels/simd/transpose.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void transpose_square([[maybe_unused]] Vec (&rows)[kLanes]) {
#if HWY_TARGET == HWY_AVX2
  // Moves between the halves of a vector are slow here, so only the first of three rounds makes any.
  Vec next[kLanes];
  TINDRA_UNROLL
  for (Index i = 0; i < 4; ++i) {
    next[i] = hn::ConcatLowerLower(Tag(), rows[i + 4], rows[i]);
    next[i + 4] = hn::ConcatUpperUpper(Tag(), rows[i + 4], rows[i]);
  }
  const auto zip = [](const Vec(&in)[kLanes], Vec(&out)[kLanes]) TINDRA_INLINE_LAMBDA {
    TINDRA_UNROLL
    for (Index i = 0; i < kLanes; i += 2) {
      const Index first = i / 4 * 4 + i / 2 % 2;
      out[i] = hn::InterleaveLower(Tag(), in[first], in[first + 2]);
      out[i + 1] = hn::InterleaveUpper(Tag(), in[first], in[first + 2]);
    }
  };
  Vec half_done[kLanes];
  zip(next, half_done);
  zip(half_done, rows);
#elif HWY_TARGET != HWY_SCALAR
  // Separating even from odd elements rotates the bits of each element's index by one, so log2(kLanes) rounds of it
  // swap row and column.
  TINDRA_UNROLL
  for (Index round = 1; round < kLanes; round *= 2) {
    Vec next[kLanes];
    TINDRA_UNROLL
    for (Index i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Tag(), rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(Tag(), rows[2 * i + 1], rows[2 * i]);
    }
    TINDRA_UNROLL
    for (Index i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
}

template <class Count>
HWY_INLINE void transpose_block(ConstRows in, Rows out, Count rows, Count columns) {
  Vec block[kLanes];
  TINDRA_UNROLL
  for (Index i = 0; i < kLanes; ++i) block[i] = i < rows ? load(in.row(i), columns) : zero();
  transpose_square(block);
  TINDRA_UNROLL
  for (Index i = 0; i < kLanes; ++i) {
    if (i < columns) store(block[i], out.row(i), rows);
  }
}

// Two to four long rows into short ones that follow one another: colour planes into pixels, or a channel shuffle.
// The last vector overlaps the one before it.
template <int kRows>
HWY_NOINLINE void interleave(ConstRows in, float* out, Index columns) {
  for (Index start = 0; start < columns; start += kLanes) {
    const Index at = std::min(start, columns - kLanes);
    const auto row = [&](Index i) TINDRA_INLINE_LAMBDA { return load(in.row(i) + at); };
    if constexpr (kRows == 2) hn::StoreInterleaved2(row(0), row(1), Tag(), out + kRows * at);
    if constexpr (kRows == 3) hn::StoreInterleaved3(row(0), row(1), row(2), Tag(), out + kRows * at);
    if constexpr (kRows == 4) hn::StoreInterleaved4(row(0), row(1), row(2), row(3), Tag(), out + kRows * at);
  }
}

// A panel is too narrow for loops.
template <int kVectors>
void copy_panel(ConstRows in, Rows out, Index rows, Index columns) {
  constexpr Index kLast = (kVectors - 1) * kLanes;
  const auto copy_all = [&](auto lanes) TINDRA_INLINE_LAMBDA {
    for (Index row = 0; row < rows; ++row) {
      TINDRA_UNROLL
      for (Index at = 0; at < kLast; at += kLanes) store(load(in.row(row) + at), out.row(row) + at);
      store(load(in.row(row) + kLast, lanes), out.row(row) + kLast);
    }
  };
  columns == kLast + kLanes ? copy_all(AllLanes()) : copy_all(columns - kLast);
}

}  // namespace

void transpose(ConstRows in, Rows out, Index rows, Index columns) {
  if (out.pitch == rows && columns >= kLanes && rows >= 2 && rows <= 4) {
    return (rows == 2 ? interleave<2> : rows == 3 ? interleave<3> : interleave<4>)(in, out.data, columns);
  }
  // Bands of whole cache lines on the writing side, walked along the reading side. The last blocks overlap.
  constexpr Index kBand = 32;
  for (Index band = 0; band < rows; band += kBand) {
    for (Index column = 0; column < columns; column += kLanes) {
      for (Index row = band; row < std::min(band + kBand, rows); row += kLanes) {
        if (HWY_LIKELY(rows >= kLanes && columns >= kLanes)) {
          const Index top = std::min(row, rows - kLanes);
          const Index left = std::min(column, columns - kLanes);
          transpose_block({opaque(in.row(top) + left), in.pitch}, {opaque(out.row(left) + top), out.pitch}, AllLanes(),
                          AllLanes());
        } else {
          transpose_block(in.from(row, column), out.from(column, row), std::min(kLanes, rows - row),
                          std::min(kLanes, columns - column));
        }
      }
    }
  }
}

void transpose_bytes(RowsOf<const std::uint8_t> in, RowsOf<std::uint8_t> out, Index rows, Index columns) {
  const hn::CappedTag<std::uint8_t, 16> bytes;
  constexpr Index kSide = hn::MaxLanes(bytes);
  for (Index column = 0; column < columns; column += kSide) {
    for (Index row = 0; row < rows; row += kSide) {
      const Index top = std::min(row, rows - kSide);  // The last squares overlap.
      const Index left = std::min(column, columns - kSide);
      hn::Vec<decltype(bytes)> square[kSide];
      TINDRA_UNROLL
      for (Index i = 0; i < kSide; ++i) square[i] = hn::LoadU(bytes, in.row(top + i) + left);
#if HWY_TARGET != HWY_SCALAR
      // Interleaving rotates the bits of each element's index by one, as in transpose_square().
      for (Index round = 1; round < kSide; round *= 2) {
        hn::Vec<decltype(bytes)> next[kSide];
        TINDRA_UNROLL
        for (Index i = 0; i < kSide / 2; ++i) {
          next[2 * i] = hn::InterleaveLower(bytes, square[i], square[i + kSide / 2]);
          next[2 * i + 1] = hn::InterleaveUpper(bytes, square[i], square[i + kSide / 2]);
        }
        TINDRA_UNROLL
        for (Index i = 0; i < kSide; ++i) square[i] = next[i];
      }
#endif
      TINDRA_UNROLL
      for (Index i = 0; i < kSide; ++i) hn::StoreU(square[i], bytes, out.row(left + i) + top);
    }
  }
}

void copy_rows(ConstRows in, Rows out, Index rows, Index columns, Index padded_columns) {
  if (columns > padded_columns - kLanes) {
    if (padded_columns == 2 * kLanes) return copy_panel<2>(in, out, rows, columns);
    if (padded_columns == kWidestPanel * kLanes) return copy_panel<kWidestPanel>(in, out, rows, columns);
  }
  const Index whole = columns / kLanes * kLanes;
  for (Index row = 0; row < rows; ++row) {
    const float* from = in.row(row);
    float* to = out.row(row);
    Index at = 0;
    for (; at < whole; at += kLanes) store(load(from + at), to + at);
    if (at < columns && whole > 0 && padded_columns == columns) {
      store(load(from + columns - kLanes), to + columns - kLanes);
      continue;
    }
    if (at < columns) {
      const Vec rest = load(from + at, columns - at);
      padded_columns > columns ? store(rest, to + at) : store(rest, to + at, columns - at);
      at += kLanes;
    }
    for (; at < padded_columns; at += kLanes) store(zero(), to + at);
  }
}

void fill(float value, float* out, Index count) {
  for_each_vector(count, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA { store(splat(value), out + at, lanes); });
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void transpose(ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(transpose)(in, out, rows, columns);
}

void transpose_bytes(RowsOf<const std::uint8_t> in, RowsOf<std::uint8_t> out, Index rows, Index columns) {
  TINDRA_DISPATCH(transpose_bytes)(in, out, rows, columns);
}

void copy_rows(ConstRows in, Rows out, Index rows, Index columns, Index padded_columns) {
  TINDRA_DISPATCH(copy_rows)(in, out, rows, columns, padded_columns);
}

void fill(float value, float* out, Index count) { TINDRA_DISPATCH(fill)(value, out, count); }

}  // namespace tindra::kernels
#endif
