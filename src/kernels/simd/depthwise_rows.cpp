#include "kernels/simd/depthwise_rows.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/depthwise_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/window_run-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// A depthwise kernel of known width: each input is loaded once for all the taps that read it.
template <int kTaps, int kStride>
struct UnrolledTaps {
  static constexpr int kRun = kTaps < 7 ? 8 : 7;  // With the weights and one input they fit in 15 registers.
  static constexpr int kColumns = (kRun - 1) * kStride + kTaps;

  template <class Lanes>
  HWY_INLINE void add(const WindowLine& line, Index at, Lanes lanes, Vec (&sums)[kRun]) const {
    Vec factors[kTaps];
    const float* weights = line.weights + at;
    TINDRA_UNROLL
    for (int tap = 0; tap < kTaps; ++tap, weights = opaque(weights) + weight_pitch) factors[tap] = load(weights);
    const float* pixel = line.pixels + start + at;
#pragma GCC unroll 32
    for (int column = 0; column < kColumns; ++column, pixel = opaque(pixel) + pitch) {
      if (HWY_UNLIKELY((inside & 1U << static_cast<unsigned>(column)) == 0)) continue;
      const Vec input = held(load(pixel, lanes));
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const int tap = column - i * kStride;
        if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(input, factors[tap], sums[i]);
      }
    }
  }

  const ChannelwiseRow& conv;
  Index x;
  Index pitch = conv.row.pitch;
  Index weight_pitch = conv.weight_pitch;
  Index start = conv.shift + conv.row.width.source(x, 0) * pitch;
  std::uint32_t inside = columns_inside(conv.row.width, conv.row.width.source(x, 0), kColumns);
};

// Any width, stride and dilation.
struct AnyTaps {
  static constexpr int kRun = 8;

  template <class Lanes>
  HWY_INLINE void add(const WindowLine& line, Index at, Lanes lanes, Vec (&sums)[kRun]) const {
    const Sweep& width = conv.row.width;
    const float* const pixels = line.pixels + conv.shift + at;
    for (Index tap = 0; tap < width.kernel; ++tap) {
      const Vec factor = load(line.weights + at + tap * conv.weight_pitch);
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const Index column = width.source(x + i, tap);
        if (HWY_LIKELY(is_inside(column, width.input)))
          sums[i] = hn::MulAdd(load(pixels + column * conv.row.pitch, lanes), factor, sums[i]);
      }
    }
  }

  const ChannelwiseRow& conv;
  Index x;
};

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
      const Vec input = held(load(pixels[line] + offset));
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
  constexpr Index kPixelsAtOnce = 14;
  for (Index first = row.first; first < row.end; first += kPixelsAtOnce) {
    const Index end = std::min(first + kPixelsAtOnce, row.end);
    for (Index at = 0; at < row.channels; at += kLanes)  // The last vector overlaps the one before it.
      slide_window<kLines, kStride>(conv, first, end, std::min(at, row.channels - kLanes), lowest, highest);
    if (!clips && activation.op != UnaryOp::kIdentity)
      kernels::apply_unary(activation, row.out.from(first), row.out.from(first), end - first, row.channels);
  }
}

void convolve_depthwise(const ChannelwiseRow& conv) {
  if constexpr (kUnrollsTaps) {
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
  convolve_row<AnyTaps>(conv);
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
    convolve_depthwise({row, conv.weight_pitch, epilogue, first_input * whole.pitch});
  }
}

}  // namespace

void depthwise_conv_row(const WindowRow& row, Index weight_pitch, const Epilogue& epilogue) {
  const ChannelwiseRow conv{row, weight_pitch, epilogue};
  const bool has_long_phases =
      row.width.stride == 1 && std::min(row.end - row.first, row.width.input) >= 4 * row.width.dilation;
  row.width.dilation > 1 && has_long_phases ? convolve_by_phases(conv) : convolve_depthwise(conv);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void depthwise_conv_row(const WindowRow& row, Index weight_pitch, const Epilogue& epilogue) {
  TINDRA_DISPATCH(depthwise_conv_row)(row, weight_pitch, epilogue);
}

}  // namespace tindra::kernels
#endif
