#include "kernels/simd/column_statistics.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/column_statistics.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

// A few rows at a time are measured from the first of them, and then merged with those before. So one pass is enough,
// and a mean far larger than the spread does not cancel the variance.
void column_moments(ConstRows in, Index rows, Index columns, float* means, float* squares) {
  constexpr Index kPiece = 16;
  std::fill_n(means, columns, 0.0F);
  std::fill_n(squares, columns, 0.0F);
  for (Index first = 0; first < rows; first += kPiece) {
    const Index count = std::min(kPiece, rows - first);
    const float share = static_cast<float>(count) / static_cast<float>(first + count);
    const Vec reciprocal = splat(1 / static_cast<float>(count));
    const Vec weight = splat(share * static_cast<float>(first));
    for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      const Vec origin = load(in.row(first) + at, lanes);
      Vec sum = zero();
      Vec square = zero();
      for (Index row = first + 1; row < first + count; ++row) {
        const Vec distance = hn::Sub(load(in.row(row) + at, lanes), origin);
        sum = hn::Add(sum, distance);
        square = hn::MulAdd(distance, distance, square);
      }
      const Vec offset = hn::Mul(sum, reciprocal);
      const Vec before = load(means + at, lanes);
      const Vec jump = hn::Add(hn::Sub(origin, before), offset);
      square = hn::MulAdd(hn::Mul(jump, weight), jump, hn::NegMulAdd(sum, offset, square));
      store(hn::MulAdd(jump, splat(share), before), means + at, lanes);
      store(hn::Add(load(squares + at, lanes), square), squares + at, lanes);
    });
  }
}

void standardize_columns(ConstRows in, const float* centres, const float* factors, const Epilogue& epilogue, Rows out,
                         Index rows, Index columns) {
  const Epilogue local = epilogue;  // So that stores cannot alias it.
  for (Index row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      const Vec centred = hn::Sub(load(in.row(row) + at, lanes), load(centres + at, lanes));
      Vec result[] = {hn::MulAdd(centred, load(factors + at, lanes), load(local.bias + at, lanes))};
      if (local.residual.data != nullptr) result[0] = hn::Add(result[0], load(local.residual.row(row) + at, lanes));
      activate_in_registers(local.activation, result);
      store(result[0], out.row(row) + at, lanes);
    });
  }
  if (!local.activation.is_cheap()) kernels::apply_unary(local.activation, out, out, rows, columns);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void column_moments(ConstRows in, Index rows, Index columns, float* means, float* squares) {
  TINDRA_DISPATCH(column_moments)(in, rows, columns, means, squares);
}

void standardize_columns(ConstRows in, const float* centres, const float* factors, const Epilogue& epilogue, Rows out,
                         Index rows, Index columns) {
  TINDRA_DISPATCH(standardize_columns)(in, centres, factors, epilogue, out, rows, columns);
}

}  // namespace tindra::kernels
#endif
