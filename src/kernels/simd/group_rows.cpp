#include "kernels/simd/group_rows.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/group_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/window_run-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// These three give each lane one member of its group's inputs.

// All lanes are in one group.
struct Broadcast {
  static HWY_INLINE Index first_channel(Index at, Index group_size) { return at & -group_size; }

  HWY_INLINE Broadcast(Index group_member, Index /*group_size*/) : member(group_member) {}
  template <class Lanes>
  HWY_INLINE Vec operator()(const float* inputs, Lanes /*lanes*/) const {
    return splat(inputs[member]);
  }

  Index member;
};

// A shuffle within 16 bytes is up to four times as fast as one across a vector.
template <bool kWithin16Bytes>
struct Shuffle {
  static HWY_INLINE Index first_channel(Index at, Index /*group_size*/) { return at; }

  HWY_INLINE Shuffle(Index member, Index group_size) {
    const auto all = [](Index value) TINDRA_INLINE_LAMBDA { return hn::Set(IntTag(), static_cast<int>(value)); };
    const IntVec first = hn::And(hn::Iota(IntTag(), 0), all(kWithin16Bytes ? -group_size & 3 : -group_size));
    picks = kWithin16Bytes ? hn::Add(hn::Mul(first, all(0x04040404)), all(0x03020100 + member * 0x04040404))
                           : hn::Add(first, all(member));
  }
  template <class Lanes>
  HWY_INLINE Vec operator()(const float* inputs, Lanes lanes) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kWithin16Bytes) return as_floats(hn::TableLookupBytes(as_ints(load(inputs, lanes)), picks));
#endif
    return hn::TableLookupLanes(load(inputs, lanes), hn::IndicesFromVec(Tag(), picks));
  }

  IntVec picks;
};

// Pixels outside the image are read from here, which keeps every test out of the loop over the group.
HWY_ALIGN constexpr float kNoPixel[kLargestWindowGroup] = {};

// Adds kTaps neighbouring taps, each input serving all those that read it. A member's weights are `step` floats long.
template <class Pick, int kTaps, int kStride, int kColumns, int kRun, class Lanes>
HWY_INLINE void add_members(const float* const (&columns)[kColumns], const float* weights, Index step, Index size,
                            Lanes lanes, Vec (&sums)[kRun]) {
  for (Index member = 0; member < size; ++member, weights += step) {
    const Pick pick(member, size);
    Vec factors[kTaps];
    TINDRA_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) factors[tap] = load(weights + tap * kLanes);
#pragma GCC unroll 32
    for (int column = 0; column < kColumns; ++column) {
      const Vec input = held(pick(columns[column], lanes));
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const int tap = column - i * kStride;
        if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(input, factors[tap], sums[i]);
      }
    }
  }
}

template <class Pick, int kStride, int kPixels>
struct ThreeGroupTaps {
  static constexpr int kRun = kPixels;
  static constexpr int kColumns = (kRun - 1) * kStride + 3;

  template <class Lanes>
  HWY_INLINE void add(const WindowLine& line, Index at, Lanes lanes, Vec (&sums)[kRun]) const {
    const float* columns[kColumns];
    const float* pixel = line.pixels + start + Pick::first_channel(at, size);
#pragma GCC unroll 32
    for (int i = 0; i < kColumns; ++i, pixel = opaque(pixel) + pitch)
      columns[i] = (inside & 1U << static_cast<unsigned>(i)) != 0 ? pixel : kNoPixel;
    add_members<Pick, 3, kStride>(columns, line.weights + at * conv.weight_pitch, 3 * kLanes, size, lanes, sums);
  }

  const ChannelwiseRow& conv;
  Index x;
  Index pitch = conv.row.pitch;
  Index size = conv.group_size;
  Index start = conv.row.width.source(x, 0) * pitch;
  std::uint32_t inside = columns_inside(conv.row.width, conv.row.width.source(x, 0), kColumns);
};

// Any width, stride and dilation.
template <class Pick>
struct AnyGroupTaps {
  static constexpr int kRun = 8;

  template <class Lanes>
  HWY_INLINE void add(const WindowLine& line, Index at, Lanes lanes, Vec (&sums)[kRun]) const {
    const Sweep& width = conv.row.width;
    const float* const pixels = line.pixels + Pick::first_channel(at, conv.group_size);
    for (Index tap = 0; tap < width.kernel; ++tap) {
      const float* columns[kRun];
      TINDRA_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const Index column = width.source(x + i, tap);
        columns[i] = is_inside(column, width.input) ? pixels + column * conv.row.pitch : kNoPixel;
      }
      add_members<Pick, 1, 1>(columns, line.weights + at * conv.weight_pitch + tap * kLanes, width.kernel * kLanes,
                              conv.group_size, lanes, sums);
    }
  }

  const ChannelwiseRow& conv;
  Index x;
};

template <class Pick>
void convolve_groups(const ChannelwiseRow& conv) {
  const Sweep& width = conv.row.width;
  if constexpr (kUnrollsTaps) {
    if (width.kernel == 3 && width.dilation == 1 && width.stride <= 2) {
      constexpr std::array kByStride = {
          std::array{convolve_row<ThreeGroupTaps<Pick, 1, 7>>, convolve_row<ThreeGroupTaps<Pick, 1, 8>>},
          std::array{convolve_row<ThreeGroupTaps<Pick, 2, 7>>, convolve_row<ThreeGroupTaps<Pick, 2, 8>>}};
      return kByStride[width.stride - 1][window_run_for(width.output) - 7](conv);
    }
  }
  convolve_row<AnyGroupTaps<Pick>>(conv);
}

}  // namespace

void grouped_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue) {
  const ChannelwiseRow conv{.row = row, .weight_pitch = weight_pitch, .epilogue = epilogue, .group_size = group_size};
  if (group_size < kLanes) {
    if constexpr (kLanes > 8) {
      if (group_size > 4) return convolve_groups<Shuffle<false>>(conv);
    }
    if constexpr (kLanes > 2) return convolve_groups<Shuffle<true>>(conv);
  }
  convolve_groups<Broadcast>(conv);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void grouped_conv_row(const WindowRow& row, Index group_size, Index weight_pitch, const Epilogue& epilogue) {
  TINDRA_DISPATCH(grouped_conv_row)(row, group_size, weight_pitch, epilogue);
}

}  // namespace tindra::kernels
#endif
