#include "kernels/simd/distances.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/distances.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

template <int kRows>
HWY_INLINE void distances_of_rows(ConstRows a, ConstRows panel, Index depth, Rows out, Index lanes) {
  Vec sums[kRows];
  TINDRA_UNROLL
  for (Vec& sum : sums) sum = zero();
  for (Index step = 0; step < depth; ++step) {
    const Vec others = load(panel.row(step));
    TINDRA_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Vec difference = hn::Sub(others, splat(a.row(i)[step]));
      sums[i] = hn::MulAdd(difference, difference, sums[i]);
    }
  }
  TINDRA_UNROLL
  for (int i = 0; i < kRows; ++i) lanes == kLanes ? store(sums[i], out.row(i)) : store(sums[i], out.row(i), lanes);
}

void squared_distances(ConstRows a, ConstRows panel, Index depth, Rows out, Index rows, Index columns) {
  constexpr int kRowsAtOnce = 8;
  for (Index column = 0; column < columns; column += kLanes) {
    const Index lanes = std::min(kLanes, columns - column);
    Index row = 0;
    for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce)
      distances_of_rows<kRowsAtOnce>(a.from(row), panel.from(0, column), depth, out.from(row, column), lanes);
    for (; row < rows; ++row)
      distances_of_rows<1>(a.from(row), panel.from(0, column), depth, out.from(row, column), lanes);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void squared_distances(ConstRows a, ConstRows panel, Index depth, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(squared_distances)(a, panel, depth, out, rows, columns);
}

}  // namespace tindra::kernels
#endif
