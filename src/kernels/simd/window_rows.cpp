#include "kernels/simd/window_rows.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/window_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

template <class Combine, class ScaleOf>
HWY_INLINE void pool_row(const WindowRow& row, float start, const Combine& combine, const ScaleOf& scale_of) {
  const Sweep width = row.width;
  const Index step = width.dilation * row.pitch;
  for (Index x = row.first; x < row.end; ++x) {
    const auto [first_tap, end_tap] = width.taps_inside(x);
    const Index taps = end_tap - first_tap;
    const Index offset = width.source(x, first_tap) * row.pitch;
    const Vec scale = splat(scale_of(x, taps));
    float* out = row.out.row(x);
    // Several vectors at once share the loops, which are only a few steps long.
    const auto pool = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
      Vec results[kCount];
      TINDRA_UNROLL
      for (Vec& result : results) result = splat(start);
      for (const WindowLine& line : row.lines) {
        for (Index tap = 0; tap < taps; ++tap) {
          const float* pixel = line.pixels + offset + tap * step + at;
          TINDRA_UNROLL
          for (int i = 0; i < kCount; ++i) results[i] = combine(results[i], load(pixel + i * kLanes, lanes));
        }
      }
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) store(hn::Mul(results[i], scale), out + at + i * kLanes, lanes);
    };
    for_each_bundle(row.channels, pool);
  }
}

struct ChannelwiseRow {
  const WindowRow& row;
  Index group_size;
  Index weight_pitch;
  Epilogue epilogue;
  Index shift = 0;  // Floats from the start of each line to the row's input 0.
};

// A depthwise kernel of known width: each input is loaded once for all the taps that read it.
template <int kTaps, int kStride>
struct UnrolledTaps {
  template <class Lanes>
  static HWY_INLINE void add(const ChannelwiseRow& conv, const float* pixels, const float* weights, Index x,
                             Lanes lanes, Vec (&sums)[kWindowRun]) {
    Vec factors[kTaps];
    TINDRA_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) factors[tap] = load(weights + tap * conv.weight_pitch);
    const Index first = x * kStride - conv.row.width.pad_before;
    const Index size = conv.row.width.input;
    const Index pitch = conv.row.pitch;
    Index offset = first * pitch;
#pragma GCC unroll 32
    for (int column = 0; column < (kWindowRun - 1) * kStride + kTaps; ++column, offset += pitch) {
      if (HWY_UNLIKELY(!is_inside(first + column, size))) continue;
      const Vec input = load(pixels + offset, lanes);
      TINDRA_UNROLL
      for (int i = 0; i < kWindowRun; ++i) {
        const int tap = column - i * kStride;
        if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(input, factors[tap], sums[i]);
      }
    }
  }
};

// Any width, stride and dilation. Small groups lie within a vector, so each lane gets its group's inputs by a shuffle.
template <int kWidestGroup>
struct AnyTaps {
  static constexpr bool kGrouped = kWidestGroup > 1;

  static HWY_INLINE Vec member_of_group(Vec values, IntVec lanes) {
#if HWY_TARGET != HWY_SCALAR
    // A shuffle within 16 bytes is up to four times as fast as one across a vector.
    if constexpr (kWidestGroup == 4) {
      const auto bytes = hn::Mul(hn::And(lanes, hn::Set(IntTag(), 3)), hn::Set(IntTag(), 0x04040404));
      return as_floats(hn::TableLookupBytes(as_ints(values), hn::Add(bytes, hn::Set(IntTag(), 0x03020100))));
    }
#endif
    return kGrouped ? hn::TableLookupLanes(values, hn::IndicesFromVec(Tag(), lanes)) : values;
  }

  template <class Lanes>
  static HWY_INLINE void add(const ChannelwiseRow& conv, const float* pixels, const float* weights, Index x,
                             Lanes lanes, Vec (&sums)[kWindowRun]) {
    const Sweep& width = conv.row.width;
    for (Index tap = 0; tap < width.kernel; ++tap) {
      Vec inputs[kWindowRun];
      TINDRA_UNROLL
      for (int i = 0; i < kWindowRun; ++i) {
        const Index column = width.source(x + i, tap);
        inputs[i] = HWY_LIKELY(is_inside(column, width.input)) ? load(pixels + column * conv.row.pitch, lanes) : zero();
      }
      for (Index member = 0; member < (kGrouped ? conv.group_size : 1); ++member, weights += conv.weight_pitch) {
        const Vec factor = load(weights);
        const IntVec group_start =
            hn::And(hn::Iota(IntTag(), 0), hn::Set(IntTag(), static_cast<int>(-conv.group_size)));
        const IntVec pick = hn::Add(group_start, hn::Set(IntTag(), static_cast<int>(member)));
        TINDRA_UNROLL
        for (int i = 0; i < kWindowRun; ++i) sums[i] = hn::MulAdd(member_of_group(inputs[i], pick), factor, sums[i]);
      }
    }
  }
};

template <class Taps>
HWY_NOINLINE void convolve_row(const ChannelwiseRow& conv) {
  const WindowRow& row = conv.row;
  const Epilogue epilogue = conv.epilogue;
  for (Index x = row.first; x < row.end; x += kWindowRun) {
    const Index count = row.end - x;
    const Rows out = row.out.from(x);
    for_each_vector(row.channels, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      Vec sums[kWindowRun];
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + at, lanes) : zero();
      TINDRA_UNROLL
      for (Vec& sum : sums) sum = bias;
      for (const WindowLine& line : row.lines)
        Taps::add(conv, line.pixels + conv.shift + at, line.weights + at, x, lanes, sums);
      if (epilogue.residual.data != nullptr) {
        TINDRA_UNROLL
        for (int i = 0; i < kWindowRun; ++i) {
          if (i < count) sums[i] = hn::Add(sums[i], load(epilogue.residual.row(x + i) + at, lanes));
        }
      }
      activate_in_registers(epilogue.activation, sums);
      TINDRA_UNROLL
      for (int i = 0; i < kWindowRun; ++i) {
        if (HWY_LIKELY(i < count)) store(sums[i], out.row(i) + at, lanes);
      }
    });
    if (!epilogue.activation.is_cheap())
      kernels::apply_unary(epilogue.activation, out, out, std::min<Index>(count, kWindowRun), row.channels);
  }
}

// Three taps on a few lines leave room in the registers for all of a vector's weights. The window then slides along the
// row, and each input is loaded once for the sums that it starts, continues and ends.
template <int kLines, int kStride>
HWY_INLINE void slide_window(const ChannelwiseRow& conv, Index first, Index end, Index at, Vec lowest, Vec highest) {
  const WindowRow& row = conv.row;
  const Index size = row.width.input;
  const Index pitch = row.pitch;
  const Index out_pitch = row.out.pitch;
  const float* pixels[kLines];
  Vec weights[3][kLines];
  TINDRA_UNROLL
  for (int line = 0; line < kLines; ++line) {
    pixels[line] = row.lines[line].pixels + conv.shift + at;
    TINDRA_UNROLL
    for (int tap = 0; tap < 3; ++tap) weights[tap][line] = load(row.lines[line].weights + tap * conv.weight_pitch + at);
  }
  const Vec bias = conv.epilogue.bias != nullptr ? load(conv.epilogue.bias + at) : zero();
  Index column = first * kStride - row.width.pad_before;
  Index offset = column * pitch;
  // Adds the next column to each sum, through the taps from `tap` down.
  const auto take = [&](bool exists, int tap, int tap_step, auto&... sums) TINDRA_INLINE_LAMBDA {
    TINDRA_UNROLL
    for (int line = 0; line < kLines; ++line) {
      if (!exists) break;
      const Vec input = load(pixels[line] + offset);
      int i = tap + tap_step;
      ((sums = hn::MulAdd(input, weights[i -= tap_step][line], sums)), ...);
    }
    offset += pitch;
    ++column;
  };
  Vec sum = bias;
  Vec next = bias;
  take(is_inside(column, size), 0, 1, sum);
  if (kStride == 1) take(is_inside(column, size), 1, 1, sum, next);
  float* out = row.out.row(first) + at;
  const auto finish_one = [&](bool is_whole) TINDRA_INLINE_LAMBDA {
    Vec fresh = bias;
    if constexpr (kStride == 1) {
      take(is_whole || is_inside(column, size), 2, 1, sum, next, fresh);
    } else {
      take(is_whole || is_inside(column, size), 1, 1, sum);
      take(is_whole || is_inside(column, size), 2, 2, sum, fresh);
    }
    store(at_most(at_least(sum, lowest), highest), out);
    out += out_pitch;
    sum = kStride == 1 ? next : fresh;
    next = fresh;
  };
  const Index whole = std::clamp<Index>((size - column) / kStride, 0, end - first);
  for (Index i = 0; i < whole; ++i) finish_one(true);
  for (Index i = whole; i < end - first; ++i) finish_one(false);
}

template <int kLines, int kStride>
HWY_NOINLINE void slide_windows(const ChannelwiseRow& conv) {
  const WindowRow& row = conv.row;
  const Unary activation = conv.epilogue.activation;
  const bool clips = activation.op == UnaryOp::kClip;
  const Vec lowest = splat(clips ? activation.alpha : -kInfinity);
  const Vec highest = splat(clips ? activation.beta : kInfinity);
  // Short enough that the next vector finds the rest of each cache line in the first level.
  constexpr Index kStretch = 14;
  for (Index first = row.first; first < row.end; first += kStretch) {
    const Index end = std::min(first + kStretch, row.end);
    for (Index at = 0; at < row.channels; at += kLanes)  // The last vector overlaps the one before it.
      slide_window<kLines, kStride>(conv, first, end, std::min(at, row.channels - kLanes), lowest, highest);
    if (!clips && activation.op != UnaryOp::kIdentity)
      kernels::apply_unary(activation, row.out.from(first), row.out.from(first), end - first, row.channels);
  }
}

void convolve_depthwise(const ChannelwiseRow& conv) {
  // Narrow vectors are for machines on which nobody counts the last cycle; sparing them keeps the build short.
  if constexpr (kLanes >= 8 || !HWY_ARCH_X86) {
    const Sweep& width = conv.row.width;
    const auto is = [&](Index taps, Index stride) {
      return width.kernel == taps && width.stride == stride && width.dilation == 1;
    };
    const std::size_t lines = conv.row.lines.size();
    if (conv.row.channels >= kLanes && conv.epilogue.residual.data == nullptr && width.pad_before <= 1 &&
        (lines == 2 || lines == 3)) {
      if (is(3, 1)) return (lines == 3 ? slide_windows<3, 1> : slide_windows<2, 1>)(conv);
      if (is(3, 2)) return (lines == 3 ? slide_windows<3, 2> : slide_windows<2, 2>)(conv);
    }
    if (is(3, 1)) return convolve_row<UnrolledTaps<3, 1>>(conv);
    if (is(3, 2)) return convolve_row<UnrolledTaps<3, 2>>(conv);
    if (is(5, 1)) return convolve_row<UnrolledTaps<5, 1>>(conv);
    if (is(5, 2)) return convolve_row<UnrolledTaps<5, 2>>(conv);
    if (is(7, 1)) return convolve_row<UnrolledTaps<7, 1>>(conv);
  }
  convolve_row<AnyTaps<1>>(conv);
}

// With stride 1, the pixels that lie a dilation apart make an undilated row of their own.
void convolve_by_phases(const ChannelwiseRow& conv) {
  const WindowRow& whole = conv.row;
  const Index step = whole.width.dilation;
  for (Index x = whole.first; x < whole.first + step; ++x) {
    const Index start = x - whole.width.pad_before;
    const Index first_input = (start % step + step) % step;
    WindowRow row = whole;
    row.pitch *= step;
    row.width = {.input = (whole.width.input - first_input + step - 1) / step,
                 .kernel = whole.width.kernel,
                 .pad_before = (first_input - start) / step};
    row.first = 0;
    row.end = (whole.end - x + step - 1) / step;
    row.out = {whole.out.row(x), whole.out.pitch * step};
    Epilogue epilogue = conv.epilogue.from(x, 0);
    epilogue.residual.pitch *= step;
    convolve_depthwise({row, 1, conv.weight_pitch, epilogue, first_input * whole.pitch});
  }
}

}  // namespace

void max_pool_row(const WindowRow& row) {
  pool_row(
      row, -kInfinity, [](Vec a, Vec b) TINDRA_INLINE_LAMBDA { return maximum(a, b); },
      [](Index, Index) { return 1.0F; });
}

void average_pool_row(const WindowRow& row, Index line_count, bool count_padding) {
  const auto scale_of = [&](Index x, Index taps) {
    if (count_padding) taps = row.width.taps_within(x, 0, row.width.input + row.width.pad_after).second;
    return 1 / static_cast<float>(line_count * taps);
  };
  pool_row(row, 0, [](Vec a, Vec b) TINDRA_INLINE_LAMBDA { return hn::Add(a, b); }, scale_of);
}

void channelwise_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue) {
  const ChannelwiseRow conv{row, group_size, weight_pitch, epilogue};
  if constexpr (kLanes > 8) {
    if (group_size > 4) return convolve_row<AnyTaps<8>>(conv);
  }
  if (group_size > 1) return convolve_row<AnyTaps<4>>(conv);
  const bool has_long_phases =
      row.width.stride == 1 && std::min(row.end - row.first, row.width.input) >= 4 * row.width.dilation;
  row.width.dilation > 1 && has_long_phases ? convolve_by_phases(conv) : convolve_depthwise(conv);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void max_pool_row(const WindowRow& row) { TINDRA_DISPATCH(max_pool_row)(row); }

void average_pool_row(const WindowRow& row, Index line_count, bool count_padding) {
  TINDRA_DISPATCH(average_pool_row)(row, line_count, count_padding);
}

void channelwise_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue) {
  TINDRA_DISPATCH(channelwise_conv_row)(row, group_size, weight_pitch, epilogue);
}

}  // namespace tindra::kernels
#endif
