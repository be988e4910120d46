// The loop that depthwise and grouped convolution share: a run of output pixels, one vector of channels at a time.

#if defined(TINDRA_KERNELS_WINDOW_RUN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TINDRA_KERNELS_WINDOW_RUN_INL
#undef TINDRA_KERNELS_WINDOW_RUN_INL
#else
#define TINDRA_KERNELS_WINDOW_RUN_INL
#endif

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/vector-inl.hpp"
#include "kernels/simd/window_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

// x86's narrow vectors are for machines on which nobody counts the last cycle; sparing them keeps the build short.
inline constexpr bool kUnrollsTaps = kLanes >= 8 || !HWY_ARCH_X86;

struct ChannelwiseRow {
  const WindowRow& row;
  Index weight_pitch;
  Epilogue epilogue;
  Index shift = 0;  // Floats from the start of each line to the row's input 0.
  Index group_size = 1;
};

// A bit for each of `count` consecutive input pixels from `first` that lies inside the row.
HWY_INLINE std::uint32_t columns_inside(const Sweep& width, Index first, Index count) {
  const auto below = [&](Index end) { return (1U << static_cast<unsigned>(std::clamp<Index>(end, 0, count))) - 1; };
  return below(width.input - first) & ~below(-first);
}

// A Taps is made for the Taps::kRun output pixels from one on, and adds a line of the window to their sums.
template <class Taps>
HWY_NOINLINE void convolve_row(const ChannelwiseRow& conv) {
  const WindowRow& row = conv.row;
  const Epilogue epilogue = conv.epilogue;
  constexpr int kRun = Taps::kRun;
  for (Index x = row.first; x < row.end; x += kRun) {
    const Index count = row.end - x;
    const Rows out = row.out.from(x);
    const Taps taps{conv, x};
    for_each_vector(row.channels, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      Vec sums[kRun];
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + at, lanes) : zero();
      TINDRA_UNROLL
      for (Vec& sum : sums) sum = bias;
      for (const WindowLine& line : row.lines) taps.add(line, at, lanes, sums);
      if (epilogue.residual.data != nullptr) {
        TINDRA_UNROLL
        for (int i = 0; i < kRun; ++i) {
          if (i < count) sums[i] = hn::Add(sums[i], load(epilogue.residual.row(x + i) + at, lanes));
        }
      }
      activate_in_registers(epilogue.activation, sums);
      float* to = out.data + at;
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i, to = opaque(to) + out.pitch) {
        if (HWY_LIKELY(i < count)) store(sums[i], to, lanes);
      }
    });
    if (!epilogue.activation.is_cheap())
      kernels::apply_unary(epilogue.activation, out, out, std::min<Index>(count, kRun), row.channels);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
