#include "kernels/simd/byte_winograd_tiles.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_winograd_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

void transform_byte_tile(ConstByteRows pixels, Index line_pitch, std::int32_t zero_point, Index channels, Rows out) {
  const hn::ScalableTag<std::int16_t> halves;
  const hn::Rebind<std::uint8_t, decltype(halves)> bytes;
  using Halves = hn::Vec<decltype(halves)>;
  const auto along = [](Halves a, Halves b, Halves c, Halves d, Halves(&to)[4]) TINDRA_INLINE_LAMBDA {
    to[0] = hn::Sub(a, c);
    to[1] = hn::Add(b, c);
    to[2] = hn::Sub(c, b);
    to[3] = hn::Sub(b, d);
  };
  for (Index at = 0; at < channels; at += static_cast<Index>(hn::Lanes(halves))) {
    Halves lines[4][4];
    TINDRA_UNROLL
    for (int y = 0; y < 4; ++y) {
      const auto input = [&](int x) TINDRA_INLINE_LAMBDA {
        return hn::PromoteTo(halves, hn::LoadU(bytes, pixels.row(x) + y * line_pitch + at));
      };
      along(input(0), input(1), input(2), input(3), lines[y]);
    }
    TINDRA_UNROLL
    for (int x = 0; x < 4; ++x) {
      Halves column[4];
      along(lines[0][x], lines[1][x], lines[2][x], lines[3][x], column);
      // The zero point cancels everywhere else.
      if (x == 1) column[1] = hn::Sub(column[1], hn::Set(halves, static_cast<std::int16_t>(4 * zero_point)));
      TINDRA_UNROLL
      for (int y = 0; y < 4; ++y)
        hn::StoreU(column[y], halves, reinterpret_cast<std::int16_t*>(out.row(4 * y + x)) + at);
    }
  }
}

void transform_tile_sums(ConstRows positions, Index tile_pitch, Index tiles, Index columns, Rows upper, Rows lower) {
  for (Index tile = 0; tile < tiles; ++tile) {
    for (Index at = 0; at < columns; at += kLanes) {
      IntVec lines[2][4];
      TINDRA_UNROLL
      for (int x = 0; x < 4; ++x) {
        const auto sum = [&](int y) TINDRA_INLINE_LAMBDA {
          return load_words(positions.row(4 * y + x) + tile * tile_pitch + at);
        };
        lines[0][x] = hn::Add(hn::Add(sum(0), sum(1)), sum(2));
        lines[1][x] = hn::Sub(hn::Sub(sum(1), sum(2)), sum(3));
      }
      TINDRA_UNROLL
      for (int y = 0; y < 2; ++y) {
        const IntVec(&line)[4] = lines[y];
        const Rows out = (y == 0 ? upper : lower).from(2 * tile, at);
        store_words(hn::ShiftRight<2>(hn::Add(hn::Add(line[0], line[1]), line[2])), out.row(0));
        store_words(hn::ShiftRight<2>(hn::Sub(hn::Sub(line[1], line[2]), line[3])), out.row(1));
      }
    }
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void transform_byte_tile(ConstByteRows pixels, Index line_pitch, std::int32_t zero_point, Index channels, Rows out) {
  TINDRA_DISPATCH(transform_byte_tile)(pixels, line_pitch, zero_point, channels, out);
}

void transform_tile_sums(ConstRows positions, Index tile_pitch, Index tiles, Index columns, Rows upper, Rows lower) {
  TINDRA_DISPATCH(transform_tile_sums)(positions, tile_pitch, tiles, columns, upper, lower);
}

}  // namespace tindra::kernels
#endif
