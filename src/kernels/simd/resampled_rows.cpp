// The compiler vectorises the plain loops here: see cmake/Sources.cmake.

#include "kernels/simd/resampled_rows.hpp"

#include "base/checked.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/resampled_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

template <class Sum, class T>
const Sum* blend_lines(const ResampledRow& row) {
  const Index length = row.line_length;
  const auto* const image = static_cast<const T*>(row.image);
  if constexpr (std::is_same_v<Sum, T>) {
    if (row.lines.size() == 1 && row.line_weights[0] == 1) return image + row.lines[0] * length;
  }
  Sum* __restrict const sums = reinterpret_cast<Sum*>(row.scratch);
  std::fill_n(sums, length, 0);
  for (std::size_t tap = 0; tap < row.lines.size(); ++tap) {
    const T* const line = image + row.lines[tap] * length;
    const auto weight = static_cast<Sum>(row.line_weights[tap]);
    if (weight == 0) continue;
    TINDRA_INDEPENDENT
    for (Index i = 0; i < length; ++i) sums[i] += weight * static_cast<Sum>(line[i]);
  }
  return sums;
}

void resample_floats(const ResampledRow& row) {
  const float* const line = blend_lines<float, float>(row);
  const Index columns = row.columns;
  const Index pitch = round_up(columns, kMaxLanes);
  const Index end = pitch * row.taps;
  const std::int32_t* const sources = row.sources;
  const auto* const weights = static_cast<const float*>(row.weights);
  auto* const out = static_cast<float*>(row.out);
  for_each_vector(columns, [&](Index column, auto lanes) TINDRA_INLINE_LAMBDA {
    Vec sum = splat(-0.0F);
    for (Index at = column; at < end; at += pitch) {
      const Vec weight = load(weights + at);
      const Vec value = hn::GatherIndex(Tag(), line, hn::LoadU(IntTag(), sources + at));
      sum = hn::IfThenElse(hn::Eq(weight, zero()), sum, hn::MulAdd(value, weight, sum));
    }
    store(sum, out + column, lanes);
  });
}

// A plain loop, since Highway 1.0 has no vectors of doubles in WebAssembly.
HWY_NOINLINE const double* blend_columns(const ResampledRow& row, const double* line) {
  const Index columns = row.columns;
  const Index pitch = round_up(columns, kMaxLanes);
  double* const sums = row.scratch + row.line_length;
  std::fill_n(sums, columns, 0);
  for (Index tap = 0; tap < row.taps; ++tap) {
    const std::int32_t* const sources = row.sources + tap * pitch;
    const double* const weights = static_cast<const double*>(row.weights) + tap * pitch;
    TINDRA_INDEPENDENT
    for (Index i = 0; i < columns; ++i) sums[i] += weights[i] * line[sources[i]];
  }
  return sums;
}

template <class T>
void resample_integers(const ResampledRow& row) {
  const double* const sums = blend_columns(row, blend_lines<double, T>(row));
  auto* const out = static_cast<T*>(row.out);
  const Index columns = row.columns;
  constexpr double kLowest = std::numeric_limits<T>::min();
  constexpr double kHighest = std::numeric_limits<T>::max();
  TINDRA_INDEPENDENT
  for (Index i = 0; i < columns; ++i) {
    // As in the reference, the first rounding makes a tie of what only the sums' errors keep from being one.
    double value = __builtin_rint(__builtin_rint(sums[i] * kResampledTieScale) / kResampledTieScale);
    value = value > kLowest ? value : kLowest;
    out[i] = static_cast<T>(static_cast<std::int32_t>(value < kHighest ? value : kHighest));
  }
}

}  // namespace

void resample_row(const ResampledRow& row) {
  if (row.type == DType::kUInt8) return resample_integers<std::uint8_t>(row);
  if (row.type == DType::kInt8) return resample_integers<std::int8_t>(row);
  if (row.type == DType::kInt32) return resample_integers<std::int32_t>(row);
  resample_floats(row);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void resample_row(const ResampledRow& row) { TINDRA_DISPATCH(resample_row)(row); }

}  // namespace tindra::kernels
#endif
