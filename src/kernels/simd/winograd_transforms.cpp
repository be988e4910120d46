#include "kernels/simd/winograd_transforms.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// Tiles of six interpolate at 0, +-kNear, +-kFar and infinity. These are exact in binary and round less than
// the textbook's +-1 and +-2. Tiles of four use 0, +-1 and infinity.
// Lagrange's denominators belong to the output transform, which keeps that of the weights down to a few FMAs.
constexpr float kNear = 0.625F;
constexpr float kFar = 1.5F;
constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;
constexpr float kZeroScale = 1 / (kNear2 * kFar2);
constexpr float kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
constexpr float kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));

// Tiles of eight use 0, plus and minus each of these, and infinity. Their squares multiply to 1.
constexpr std::array kPoints = {1.0F, 0.5F, 2.0F};
constexpr float kSumOfSquares = 5.25F;  // And of the squares' products in pairs.

HWY_INLINE Vec plus(Vec sum, float factor, Vec x) { return hn::MulAdd(splat(factor), x, sum); }
HWY_INLINE Vec minus(Vec sum, float factor, Vec x) { return hn::NegMulAdd(splat(factor), x, sum); }
HWY_INLINE Vec times(float factor, Vec x) { return hn::Mul(splat(factor), x); }

HWY_INLINE void input_line(const Vec (&d)[4], Vec (&out)[4]) {
  out[0] = hn::Sub(d[0], d[2]);
  out[1] = hn::Add(d[2], d[1]);
  out[2] = hn::Sub(d[2], d[1]);
  out[3] = hn::Sub(d[3], d[1]);
}

HWY_INLINE void input_line(const Vec (&d)[6], Vec (&out)[6]) {
  const Vec near_even = minus(d[4], kFar2, d[2]);
  const Vec near_odd = minus(d[3], kFar2, d[1]);
  const Vec far_even = minus(d[4], kNear2, d[2]);
  const Vec far_odd = minus(d[3], kNear2, d[1]);
  out[0] = minus(near_even, kNear2, minus(d[2], kFar2, d[0]));
  out[1] = plus(near_even, kNear, near_odd);
  out[2] = minus(near_even, kNear, near_odd);
  out[3] = plus(far_even, kFar, far_odd);
  out[4] = minus(far_even, kFar, far_odd);
  out[5] = minus(minus(d[5], kFar2, d[3]), kNear2, near_odd);
}

HWY_INLINE void input_line(const Vec (&d)[8], Vec (&out)[8]) {
  out[0] = plus(hn::Sub(d[0], d[6]), kSumOfSquares, hn::Sub(d[4], d[2]));
  TINDRA_UNROLL
  for (int i = 0; i < 3; ++i) {
    const float square = kPoints[i] * kPoints[i];
    const Vec even = plus(plus(d[6], square - kSumOfSquares, d[4]), 1 / square, d[2]);
    const Vec odd = plus(plus(d[5], square - kSumOfSquares, d[3]), 1 / square, d[1]);
    out[2 * i + 1] = plus(even, kPoints[i], odd);
    out[2 * i + 2] = minus(even, kPoints[i], odd);
  }
  out[7] = plus(hn::Sub(d[7], d[1]), kSumOfSquares, hn::Sub(d[3], d[5]));
}

HWY_INLINE void weight_line(const Vec (&g)[3], Vec (&out)[8]) {
  out[0] = g[0];
  TINDRA_UNROLL
  for (int i = 0; i < 3; ++i) {
    const Vec even = plus(g[0], kPoints[i] * kPoints[i], g[2]);
    out[2 * i + 1] = plus(even, kPoints[i], g[1]);
    out[2 * i + 2] = minus(even, kPoints[i], g[1]);
  }
  out[7] = g[2];
}

HWY_INLINE void weight_line(const Vec (&g)[3], Vec (&out)[4]) {
  const Vec even = hn::Add(g[0], g[2]);
  out[0] = g[0];
  out[1] = hn::Add(even, g[1]);
  out[2] = hn::Sub(even, g[1]);
  out[3] = g[2];
}

// The kernel as a polynomial, at each point.
template <int kTaps>
HWY_INLINE void weight_line(const Vec (&g)[kTaps], Vec (&out)[6]) {
  const auto at_both_signs = [&](float point, Vec& positive, Vec& negative) TINDRA_INLINE_LAMBDA {
    const float square = point * point;
    const Vec even = plus(g[0], square, kTaps == 5 ? plus(g[2], square, g[kTaps - 1]) : g[2]);
    const Vec odd = kTaps == 5 ? plus(g[1], square, g[kTaps - 2]) : g[1];
    positive = plus(even, point, odd);
    negative = minus(even, point, odd);
  };
  out[0] = g[0];
  at_both_signs(kNear, out[1], out[2]);
  at_both_signs(kFar, out[3], out[4]);
  out[5] = g[kTaps - 1];
}

HWY_INLINE void output_line(const Vec (&m)[4], Vec (&out)[2]) {
  out[0] = plus(m[0], 0.5F, hn::Add(m[1], m[2]));
  out[1] = plus(m[3], 0.5F, hn::Sub(m[1], m[2]));
}

template <int kOutputs>
HWY_INLINE void output_line(const Vec (&m)[6], Vec (&out)[kOutputs]) {
  const Vec near[] = {hn::Add(m[1], m[2]), hn::Sub(m[1], m[2])};
  const Vec far[] = {hn::Add(m[3], m[4]), hn::Sub(m[3], m[4])};
  float near_factor = kNearScale;
  float far_factor = kFarScale;
  TINDRA_UNROLL
  for (int i = 0; i < kOutputs; ++i, near_factor *= kNear, far_factor *= kFar) {
    const Vec start = i == kOutputs - 1 ? plus(m[5], near_factor, near[i % 2]) : times(near_factor, near[i % 2]);
    out[i] = plus(i == 0 ? plus(start, kZeroScale, m[0]) : start, far_factor, far[i % 2]);
  }
}

HWY_INLINE void output_line(const Vec (&m)[8], Vec (&out)[6]) {
  TINDRA_UNROLL
  for (int i = 0; i < 3; ++i) {
    const Vec by_parity[] = {hn::Add(m[2 * i + 1], m[2 * i + 2]), hn::Sub(m[2 * i + 1], m[2 * i + 2])};
    const float square = kPoints[i] * kPoints[i];
    float factor = 1 / (2 * square * (square * (2 * square - kSumOfSquares) + 1 / square));
    TINDRA_UNROLL
    for (int j = 0; j < 6; ++j, factor *= kPoints[i]) {
      const Vec term = by_parity[j % 2];
      out[j] = i > 0        ? plus(out[j], factor, term)
               : j % 5 == 0 ? plus(m[j == 0 ? 0 : 7], factor, term)
                            : times(factor, term);
    }
  }
}

// Applies `line` down each column of read(row, column), then along each row, and hands each finished row to `write`.
template <int kIn, int kOut, class Read, class Line, class Write>
HWY_INLINE void transform_square(const Read& read, const Line& line, const Write& write) {
  Vec half_done[kOut][kIn];
  TINDRA_UNROLL
  for (int column = 0; column < kIn; ++column) {
    Vec in[kIn];
    Vec out[kOut];
    TINDRA_UNROLL
    for (int row = 0; row < kIn; ++row) in[row] = read(row, column);
    line(in, out);
    TINDRA_UNROLL
    for (int row = 0; row < kOut; ++row) half_done[row][column] = out[row];
  }
  TINDRA_UNROLL
  for (int row = 0; row < kOut; ++row) {
    Vec out[kOut];
    line(half_done[row], out);
    write(row, out);
  }
}

// Pixels outside the image are read from a row of zeros, which keeps every test out of the loop over channels.
template <int kTile>
HWY_NOINLINE float input_tile(ConstRows image, const TilePlace& place, Index channels, const float* importance,
                              Rows out) {
  constexpr Index kMostChannels = 512;
  HWY_ALIGN static constexpr float kZeros[kMostChannels] = {};
  Vec largest = zero();
  for (;; channels -= kMostChannels) {
    const float* pixels[kTile][kTile];
    const Index corner = (place.top * place.line + place.left) * image.pitch;
    for (int row = 0; row < kTile; ++row) {
      const Index width = is_inside(place.top + row, place.height) ? place.width : 0;
      Index offset = corner + row * place.line * image.pitch;
      TINDRA_UNROLL
      for (int column = 0; column < kTile; ++column, offset += image.pitch)
        pixels[row][column] = is_inside(place.left + column, width) ? image.data + offset : kZeros;
    }
    for_each_vector(std::min(channels, kMostChannels), [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      float* to = out.data + at;
      Vec magnitude = zero();
      const auto read = [&](int row, int column) TINDRA_INLINE_LAMBDA {
        const Vec value = load(pixels[row][column] + at, lanes);
        if (row % (kTile - 1) != 0 || column % (kTile - 1) != 0) magnitude = larger_magnitude(magnitude, value);
        return value;
      };
      transform_square<kTile, kTile>(
          read, [](const auto& in, auto& result) TINDRA_INLINE_LAMBDA { input_line(in, result); },
          [&](int, const auto& values) TINDRA_INLINE_LAMBDA {
            TINDRA_UNROLL
            for (int column = 0; column < kTile; ++column, to = opaque(to) + out.pitch) store(values[column], to);
          });
      largest = hn::Max(largest, hn::Mul(magnitude, load(importance + at, lanes)));
    });
    if (channels <= kMostChannels) return largest_of(largest);
    importance += kMostChannels;
    image.data += kMostChannels;
    out.data += kMostChannels;
  }
}

// Down its columns the kernel is evaluated at just this row's point. The first and last points pick one row of taps.
template <int kTaps, int kTile>
HWY_NOINLINE void weight_row(Index row, ConstRows taps, Index count, Rows out) {
  const auto transform = [&](const auto& column_at) TINDRA_INLINE_LAMBDA {
    for (Index at = 0; at < count; at += kLanes) {
      Vec columns[kTaps];
      Vec results[kTile];
      TINDRA_UNROLL
      for (int column = 0; column < kTaps; ++column) columns[column] = column_at(column, at);
      weight_line(columns, results);
      TINDRA_UNROLL
      for (int column = 0; column < kTile; ++column) store(results[column], out.row(column) + at);
    }
  };
  if (row == 0 || row == kTile - 1) {
    const ConstRows picked = taps.from(row == 0 ? 0 : (kTaps - 1) * kTaps);
    return transform([&](int column, Index at) TINDRA_INLINE_LAMBDA { return load(picked.row(column) + at); });
  }
  const float distance = kTile == 4 ? 1 : kTile == 8 ? kPoints[(row - 1) / 2] : row <= 2 ? kNear : kFar;
  const Vec point = splat(row % 2 == 1 ? distance : -distance);
  transform([&](int column, Index at) TINDRA_INLINE_LAMBDA {
    Vec sum = load(taps.row((kTaps - 1) * kTaps + column) + at);
    TINDRA_UNROLL
    for (int i = kTaps - 2; i >= 0; --i) sum = hn::MulAdd(sum, point, load(taps.row(i * kTaps + column) + at));
    return sum;
  });
}

// The common case, with addresses that the compiler knows or only has to step.
template <int kTile, int kOutputs, int kVectors, bool kHasResidual>
HWY_NOINLINE bool whole_output_tile(const float* products, const TilePlace& place, const Epilogue& given, Rows image) {
  const Epilogue epilogue = given;  // So that stores cannot alias it.
  const Index corner = place.top * place.line + place.left;
  const Index to_next_line = place.line - kOutputs;
  Vec probe = zero();
  for (Index at = 0; at < kVectors * kLanes; at += kLanes) {
    const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + at) : zero();
    float* to = image.row(corner) + at;
    const float* residual = epilogue.residual.from(corner, at).data;
    const float* const from = opaque(products + at);
    const auto write = [&](int row, Vec(&values)[kOutputs]) TINDRA_INLINE_LAMBDA {
      if (row > 0) to += to_next_line * image.pitch;
      if (row > 0 && kHasResidual) residual += to_next_line * epilogue.residual.pitch;
      probe = hn::MulAdd(hn::Add(values[0], values[kOutputs - 1]), zero(), probe);
      TINDRA_UNROLL
      for (Vec& value : values) {
        value = hn::Add(value, bias);
        if (!kHasResidual) continue;
        value = hn::Add(value, load(residual));
        residual = opaque(residual) + epilogue.residual.pitch;
      }
      activate_in_registers(epilogue.activation, values);
      TINDRA_UNROLL
      for (const Vec& value : values) {
        store(value, to);
        to = opaque(to) + image.pitch;
      }
    };
    transform_square<kTile, kOutputs>(
        [&](int row, int column)
            TINDRA_INLINE_LAMBDA { return load(from + kVectors * kLanes * (row * kTile + column)); },
        [](const auto& in, auto& result) TINDRA_INLINE_LAMBDA { output_line(in, result); }, write);
  }
  return hn::AllFalse(Tag(), hn::IsNaN(probe));
}

template <int kTile, int kOutputs>
HWY_NOINLINE bool output_tile(ConstRows products, const TilePlace place, Index channels, const Epilogue epilogue,
                              Rows image) {
  const Index rows = std::min<Index>(kOutputs, place.height - place.top);
  const Index columns = std::min<Index>(kOutputs, place.width - place.left);
  const Index corner = place.top * place.line + place.left;
  Vec probe = zero();  // Turns NaN on any infinity or NaN.
  for_each_vector(channels, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + at, lanes) : zero();
    const auto write = [&](int row, Vec(&values)[kOutputs]) TINDRA_INLINE_LAMBDA {
      if (row >= rows) return;
      const Index pixel = corner + row * place.line;
      // The two ends of a row between them take in every position.
      probe = hn::MulAdd(hn::Add(values[0], values[kOutputs - 1]), zero(), probe);
      TINDRA_UNROLL
      for (int column = 0; column < kOutputs; ++column) {
        values[column] = hn::Add(values[column], bias);
        if (epilogue.residual.data == nullptr || column >= columns) continue;
        values[column] = hn::Add(values[column], load(epilogue.residual.row(pixel + column) + at, lanes));
      }
      activate_in_registers(epilogue.activation, values);
      TINDRA_UNROLL
      for (int column = 0; column < kOutputs; ++column) {
        if (HWY_LIKELY(column < columns)) store(values[column], image.row(pixel + column) + at, lanes);
      }
    };
    transform_square<kTile, kOutputs>(
        [&](int row, int column) TINDRA_INLINE_LAMBDA { return load(products.row(row * kTile + column) + at); },
        [](const auto& in, auto& result) TINDRA_INLINE_LAMBDA { output_line(in, result); }, write);
  });
  for (Index row = 0; !epilogue.activation.is_cheap() && row < rows; ++row) {
    const Rows line = image.from(corner + row * place.line);
    kernels::apply_unary(epilogue.activation, line, line, columns, channels);
  }
  return hn::AllFalse(Tag(), hn::IsNaN(probe));
}

template <int kTile, int kOutputs>
bool any_output_tile(ConstRows products, const TilePlace& place, Index channels, const Epilogue& epilogue, Rows image) {
  if constexpr (kOutputs > 2) {
    const bool has_two_vectors = channels == 2 * kLanes;
    const bool is_whole = (has_two_vectors || channels == kWidestPanel * kLanes) && products.pitch == channels &&
                          place.top + kOutputs <= place.height && place.left + kOutputs <= place.width;
    if (is_whole && epilogue.activation.is_cheap()) {
      constexpr std::array kKernels = {whole_output_tile<kTile, kOutputs, 2, false>,
                                       whole_output_tile<kTile, kOutputs, 2, true>,
                                       whole_output_tile<kTile, kOutputs, kWidestPanel, false>,
                                       whole_output_tile<kTile, kOutputs, kWidestPanel, true>};
      const std::size_t choice = (has_two_vectors ? 0 : 2) + (epilogue.residual.data != nullptr ? 1 : 0);
      return kKernels[choice](products.data, place, epilogue, image);
    }
  }
  return output_tile<kTile, kOutputs>(products, place, channels, epilogue, image);
}

}  // namespace

float transform_input_tile(WinogradForm form, ConstRows image, const TilePlace& place, Index channels,
                           const float* importance, const Rows& out) {
  return (form.tile() == 6   ? input_tile<6>
          : form.tile() == 8 ? input_tile<8>
                             : input_tile<4>)(image, place, channels, importance, out);
}

void transform_weight_row(WinogradForm form, Index row, ConstRows taps, Index count, Rows out) {
  (form == kWinograd4x3   ? weight_row<3, 6>
   : form == kWinograd6x3 ? weight_row<3, 8>
   : form == kWinograd2x3 ? weight_row<3, 4>
                          : weight_row<5, 6>)(row, taps, count, out);
}

bool transform_output_tile(WinogradForm form, ConstRows products, const TilePlace& place, Index channels,
                           const Epilogue& epilogue, const Rows& image) {
  const auto transform = form == kWinograd4x3   ? any_output_tile<6, 4>
                         : form == kWinograd6x3 ? any_output_tile<8, 6>
                         : form == kWinograd2x3 ? any_output_tile<4, 2>
                                                : any_output_tile<6, 2>;
  return transform(products, place, channels, epilogue, image);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

float transform_input_tile(WinogradForm form, ConstRows image, const TilePlace& place, Index channels,
                           const float* importance, const Rows& out) {
  return TINDRA_DISPATCH(transform_input_tile)(form, image, place, channels, importance, out);
}

void transform_weight_row(WinogradForm form, Index row, ConstRows taps, Index count, Rows out) {
  TINDRA_DISPATCH(transform_weight_row)(form, row, taps, count, out);
}

bool transform_output_tile(WinogradForm form, ConstRows products, const TilePlace& place, Index channels,
                           const Epilogue& epilogue, const Rows& image) {
  return TINDRA_DISPATCH(transform_output_tile)(form, products, place, channels, epilogue, image);
}

}  // namespace tindra::kernels
#endif
