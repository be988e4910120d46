#include "kernels/simd/byte_grids.hpp"

#include <utility>

#include "kernels/simd/byte_rows.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"
#include "kernels/simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_grids.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

constexpr bool kPacksFour = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// What is too low for an int32 becomes the lowest one. Highway would spend two instructions on what is too high.
HWY_INLINE IntVec nearest_unless_huge(Vec values) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return IntVec{_mm512_cvtps_epi32(values.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  return IntVec{_mm256_cvtps_epi32(values.raw)};
#else
  return hn::NearestInt(values);
#endif
}

// Rounds values that have been divided by a grid's scale, and stores their bytes. None may be NaN.
class ByteWriter {
 public:
  // A clip before rounding only narrows the range of the bytes.
  HWY_INLINE explicit ByteWriter(const ByteGrid& grid, const Unary& clip = {})
      : zero_(grid.unsigned_zero()), flip_(grid.flip()), lowest_(-zero_), highest_(255 - zero_) {
    if (clip.op != UnaryOp::kClip) return;
    const auto in_steps = [&](float bound) TINDRA_INLINE_LAMBDA {
      return std::clamp(hn::GetLane(hn::NearestInt(splat(bound / grid.scale))), -zero_, 255 - zero_);
    };
    highest_ = in_steps(clip.beta);
    lowest_ = std::min(in_steps(clip.alpha), highest_);
  }

  template <int kCount, class Lanes>
  HWY_INLINE void write(const Vec (&steps)[kCount], std::uint8_t* to, Lanes lanes) const {
    IntVec whole[kCount];
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i)
      whole[i] = nearest_unless_huge(at_most(steps[i], splat(static_cast<float>(highest_))));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if constexpr (kCount == 4) return store_words(packed(whole), to);
#endif
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const IntVec bytes = hn::Add(hn::Max(whole[i], splat_int(lowest_)), splat_int(zero_));
      store_bytes(hn::Xor(bytes, splat_int(flip_)), to + i * kLanes, lanes);
    }
  }

 private:
  // The narrower the lanes, the fewer instructions the rest takes. x86 narrows within each 128 bits.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  HWY_INLINE IntVec packed(const IntVec (&whole)[4]) const {
#if HWY_TARGET <= HWY_AVX3
#define TINDRA_X86(name) _mm512_##name
    HWY_ALIGN static constexpr std::int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
#else
#define TINDRA_X86(name) _mm256_##name
    HWY_ALIGN static constexpr std::int32_t kOrder[] = {0, 4, 1, 5, 2, 6, 3, 7};
#endif
    const auto zero = TINDRA_X86(set1_epi16)(static_cast<std::int16_t>(zero_));
    const auto low = TINDRA_X86(adds_epi16)(TINDRA_X86(packs_epi32)(whole[0].raw, whole[1].raw), zero);
    const auto high = TINDRA_X86(adds_epi16)(TINDRA_X86(packs_epi32)(whole[2].raw, whole[3].raw), zero);
    const auto lowest = TINDRA_X86(set1_epi8)(static_cast<char>(lowest_ + zero_));
    const IntVec bytes{TINDRA_X86(max_epu8)(TINDRA_X86(packus_epi16)(low, high), lowest)};
    const IntVec flip{TINDRA_X86(set1_epi8)(static_cast<char>(flip_))};
    return hn::TableLookupLanes(hn::Xor(bytes, flip), hn::SetTableIndices(IntTag(), kOrder));
#undef TINDRA_X86
  }
#endif

  std::int32_t zero_;
  std::int32_t flip_;
  std::int32_t lowest_;  // These two count from the zero point.
  std::int32_t highest_;
};

// Quotients that are right to the last bit as far as a byte reaches. AVX-512's own division takes as long as twenty
// other instructions, and one correction of a product with the reciprocal gives the same, unless something overflows.
class Divider {
 public:
  HWY_INLINE explicit Divider(float divisor)
      : multiplies_(kLanes == 16 && divisor > 0x1p-60F && divisor < 0x1p60F),
        divisor_(splat(divisor)),
        reciprocal_(splat(1 / divisor)),
        bound_(splat(512 * divisor)) {}

  HWY_INLINE Vec divide(Vec values) const {
    if (!multiplies_) return hn::Div(values, divisor_);
    values = at_most(at_least(values, hn::Neg(bound_)), bound_);
    const Vec rough = hn::Mul(values, reciprocal_);
    return hn::MulAdd(hn::NegMulAdd(rough, divisor_, values), reciprocal_, rough);
  }

 private:
  bool multiplies_;
  Vec divisor_;
  Vec reciprocal_;
  Vec bound_;
};

// Gives bytes less their zero point. A byte in the lowest bits of the float 2^23 is added to it.
class ByteReader {
 public:
  HWY_INLINE explicit ByteReader(const ByteGrid& grid)
      : bits_(hn::Or(as_ints(splat(0x1p23F)), splat_int(grid.flip()))),
        zero_(splat(0x1p23F + static_cast<float>(grid.unsigned_zero()))) {}

  template <class Lanes>
  HWY_INLINE Vec read(const std::uint8_t* from, Lanes lanes) const {
    return hn::Sub(as_floats(hn::Xor(load_bytes(from, lanes), bits_)), zero_);
  }

 private:
  IntVec bits_;
  Vec zero_;
};

// sums * scale + bias for a few vectors of columns, in units of `unit`.
template <int kCount>
class ScaledSums {
 public:
  template <class Lanes>
  HWY_INLINE ScaledSums(const SumsEpilogue& epilogue, Index at, Lanes lanes, float unit) {
    const Vec per_unit = splat(1 / unit);
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Vec own = epilogue.has_one_scale ? splat(*epilogue.scale) : load(epilogue.scale + at + i * kLanes, lanes);
      scales_[i] = hn::Mul(hn::Mul(own, splat(epilogue.input_scale)), per_unit);
      biases_[i] = epilogue.bias != nullptr ? hn::Mul(load(epilogue.bias + at + i * kLanes, lanes), per_unit) : zero();
    }
  }

  HWY_INLINE void read(const float* sums, bool are_floats, Vec (&values)[kCount]) const {
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = load(sums + i * kLanes);
    if (!are_floats) {
      TINDRA_UNROLL
      for (Vec& value : values) value = hn::ConvertTo(Tag(), as_ints(value));
    }
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = hn::MulAdd(values[i], scales_[i], biases_[i]);
  }

 private:
  Vec scales_[kCount];
  Vec biases_[kCount];
};

// Rounds to the grid before the residual, if there is one, and adds the residual. It takes values in units of
// unit(), and gives them in units of `result_unit`.
class Residual {
 public:
  HWY_INLINE Residual(const SumsEpilogue& epilogue, float result_unit)
      : rounds_first_(epilogue.before_residual),
        unit_(rounds_first_ ? epilogue.before_residual.scale : result_unit),
        lowest_(splat(static_cast<float>(-epilogue.before_residual.unsigned_zero()))),
        highest_(hn::Add(lowest_, splat(255))),
        own_factor_(splat(unit_ / result_unit)),
        factor_(splat(epilogue.residual.grid.scale / result_unit)),
        reader_(epilogue.residual.grid) {}

  HWY_INLINE float unit() const { return unit_; }

  template <int kCount, class Lanes>
  HWY_INLINE void add(const std::uint8_t* residual, Lanes lanes, Vec (&values)[kCount]) const {
    round_first(values);
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i)
      values[i] = hn::MulAdd(values[i], own_factor_, hn::Mul(reader_.read(residual + i * kLanes, lanes), factor_));
  }

  // The result's unit must be 1.
  template <int kCount, class Lanes>
  HWY_INLINE void add(const float* residual, Lanes lanes, Vec (&values)[kCount]) const {
    round_first(values);
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = hn::MulAdd(values[i], own_factor_, load(residual + i * kLanes, lanes));
  }

 private:
  template <int kCount>
  HWY_INLINE void round_first(Vec (&values)[kCount]) const {
    if (!rounds_first_) return;
    TINDRA_UNROLL
    for (Vec& value : values) value = hn::Round(at_most(at_least(value, lowest_), highest_));
  }

  bool rounds_first_;
  float unit_;
  Vec lowest_;
  Vec highest_;
  Vec own_factor_;
  Vec factor_;
  ByteReader reader_;
};

// From sums to bytes in one pass.
template <bool kHasResidual>
HWY_NOINLINE void requantize(const SumsEpilogue& epilogue, Rows sums, bool are_floats, Index rows, Index columns) {
  const ByteWriter writer(epilogue.result.grid, epilogue.activation);
  const Residual residual(epilogue, epilogue.result.grid.scale);
  const ByteRows addends = epilogue.residual.bytes();
  const ByteRows out = epilogue.result.bytes();
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    const ScaledSums<kCount> scaled(epilogue, at, lanes, residual.unit());
    const auto read = [&](Index row, Vec(&values)[kCount]) TINDRA_INLINE_LAMBDA {
      scaled.read(sums.row(row) + at, are_floats, values);
      if constexpr (kHasResidual) residual.add(addends.row(row) + at, lanes, values);
    };
    Index row = 0;
    if constexpr (kPacksFour && kCount == 1 && std::is_same_v<decltype(lanes), AllLanes>) {
      // A lone vector of columns is narrowed four rows at a time.
      for (; row + 4 <= rows; row += 4) {
        Vec values[4][1];
        TINDRA_UNROLL
        for (int i = 0; i < 4; ++i) read(row + i, values[i]);
        std::uint8_t bytes[4][kLanes];
        writer.write({values[0][0], values[1][0], values[2][0], values[3][0]}, bytes[0], lanes);
        TINDRA_UNROLL
        for (int i = 0; i < 4; ++i) std::memcpy(out.row(row + i) + at, bytes[i], kLanes);
      }
    }
    for (; row < rows; ++row) {
      Vec values[kCount];
      read(row, values);
      writer.write(values, out.row(row) + at, lanes);
    }
  };
  for_each_bundle(columns, bundle);
}

// From sums to floats, with the activation if it is cheap.
HWY_NOINLINE void rescale(const SumsEpilogue& epilogue, Rows sums, bool are_floats, Rows out, Index rows,
                          Index columns) {
  const Residual residual(epilogue, 1);
  const GridRows addends = epilogue.residual;
  const Unary activation = epilogue.activation;
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    const ScaledSums<kCount> scaled(epilogue, at, lanes, residual.unit());
    for (Index row = 0; row < rows; ++row) {
      Vec values[kCount];
      scaled.read(sums.row(row) + at, are_floats, values);
      if (addends.grid) {
        residual.add(addends.bytes().row(row) + at, lanes, values);
      } else if (addends.data != nullptr) {
        residual.add(addends.floats().row(row) + at, lanes, values);
      }
      activate_in_registers(activation, values);
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) store(values[i], out.row(row) + at + i * kLanes, lanes);
    }
  };
  for_each_bundle(columns, bundle);
}

}  // namespace

void quantize_rows(ConstRows in, const ByteGrid& grid, ByteRows out, Index rows, Index columns) {
  if (in.pitch == columns && out.pitch == columns) columns *= std::exchange(rows, 1);
  const ByteWriter writer(grid);
  const Divider divider(grid.scale);
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    Vec steps[kCount];
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Vec quotient = divider.divide(load(in.data + at + i * kLanes, lanes));
      steps[i] = hn::IfThenZeroElse(hn::IsNaN(quotient), quotient);  // No integer stands for NaN.
    }
    writer.write(steps, out.data + at, lanes);
  };
  for (; rows > 0; --rows, in.data += in.pitch, out.data += out.pitch) for_each_bundle(columns, bundle);
}

void dequantize_rows(ConstByteRows in, const ByteGrid& grid, Rows out, Index rows, Index columns) {
  if (in.pitch == columns && out.pitch == columns) columns *= std::exchange(rows, 1);
  const ByteReader reader(grid);
  const Vec scale = splat(grid.scale);
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i, at += kLanes)
      store(hn::Mul(reader.read(in.data + at, lanes), scale), out.data + at, lanes);
  };
  for (; rows > 0; --rows, in.data += in.pitch, out.data += out.pitch) for_each_bundle(columns, bundle);
}

void include_extremes(const float* values, Index count, float& lowest, float& highest) {
  Vec low[4] = {splat(lowest), splat(lowest), splat(lowest), splat(lowest)};
  Vec high[4] = {splat(highest), splat(highest), splat(highest), splat(highest)};
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    TINDRA_UNROLL
    for (int i = 0; i < kCount; ++i) {
      // A bound that is NaN changes nothing.
      const Vec bound = first_or(load(values + at + i * kLanes, lanes), lanes, low[i]);
      low[i] = at_most(low[i], bound);
      high[i] = at_least(high[i], bound);
    }
  };
  for_each_bundle(count, bundle);
  lowest = hn::GetLane(hn::MinOfLanes(Tag(), hn::Min(hn::Min(low[0], low[1]), hn::Min(low[2], low[3]))));
  highest = largest_of(hn::Max(hn::Max(high[0], high[1]), hn::Max(high[2], high[3])));
}

void finish_sums(const SumsEpilogue& epilogue, Rows sums, bool are_floats, Index rows, Index columns) {
  const GridRows& result = epilogue.result;
  if (epilogue.scale == nullptr) {
    for (Index row = 0; are_floats && row < rows; ++row) {
      for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        store_words(hn::ConvertTo(IntTag(), load(sums.row(row) + at, lanes)), sums.row(row) + at);
      });
    }
    return kernels::copy_rows(sums, result.floats(), rows, columns, columns);
  }
  const Unary& activation = epilogue.activation;
  const bool has_residual = epilogue.residual.data != nullptr;
  if (result.grid && activation.op <= UnaryOp::kClip && (!has_residual || epilogue.residual.grid)) {
    (has_residual ? requantize<true> : requantize<false>)(epilogue, sums, are_floats, rows, columns);
  } else {
    const Rows floats = result.grid ? sums : result.floats();
    rescale(epilogue, sums, are_floats, activation.is_cheap() ? floats : sums, rows, columns);
    if (!activation.is_cheap()) kernels::apply_unary(activation, sums, floats, rows, columns);
    if (result.grid) HWY_NAMESPACE::quantize_rows(sums, result.grid, result.bytes(), rows, columns);
  }
  if (epilogue.table != nullptr) kernels::look_up_bytes(epilogue.table, result.bytes(), result.bytes(), rows, columns);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void quantize_rows(ConstRows in, const ByteGrid& grid, ByteRows out, Index rows, Index columns) {
  TINDRA_DISPATCH(quantize_rows)(in, grid, out, rows, columns);
}

void dequantize_rows(ConstByteRows in, const ByteGrid& grid, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(dequantize_rows)(in, grid, out, rows, columns);
}

void include_extremes(const float* values, Index count, float& lowest, float& highest) {
  TINDRA_DISPATCH(include_extremes)(values, count, lowest, highest);
}

void finish_sums(const SumsEpilogue& epilogue, Rows sums, bool are_floats, Index rows, Index columns) {
  TINDRA_DISPATCH(finish_sums)(epilogue, sums, are_floats, rows, columns);
}

}  // namespace tindra::kernels
#endif
