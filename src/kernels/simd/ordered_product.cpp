#include "kernels/simd/ordered_product.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/ordered_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// The compiler's own vectors, since Highway 1.0 has no float64 in WebAssembly.
constexpr Index kDoubles = std::max<Index>(kLanes / 2, 2);
using Doubles [[gnu::vector_size(kDoubles * sizeof(double))]] = double;
constexpr Index kTileVectors = 2;

template <Index kRows>
void add_ordered_tile(const OrderedProduct& p, Index row, Index column) {
  double* const c = p.c + row * p.c_pitch + column;
  const auto place = [&](Index i) { return c + i / kTileVectors * p.c_pitch + i % kTileVectors * kDoubles; };
  Doubles sums[kRows * kTileVectors];
  TINDRA_UNROLL
  for (Index i = 0; i < kRows * kTileVectors; ++i) std::memcpy(&sums[i], place(i), sizeof(Doubles));
  for (Index k = 0; k < p.depth; ++k) {
    TINDRA_UNROLL
    for (Index i = 0; i < kRows * kTileVectors; ++i) {
      Doubles b;
      std::memcpy(&b, p.b + k * p.b_pitch + column + i % kTileVectors * kDoubles, sizeof b);
      sums[i] += b * p.a[(row + i / kTileVectors) * p.a_row_step + k * p.a_depth_step];
    }
  }
  TINDRA_UNROLL
  for (Index i = 0; i < kRows * kTileVectors; ++i) std::memcpy(place(i), &sums[i], sizeof(Doubles));
}

}  // namespace

Index add_ordered_product(const OrderedProduct& product) {
  constexpr Index kRows = 4;
  constexpr Index kColumns = kTileVectors * kDoubles;
  const Index columns = product.columns / kColumns * kColumns;
  for (Index row = 0; row < product.rows;) {
    const bool is_whole = row + kRows <= product.rows;
    for (Index column = 0; column < columns; column += kColumns)
      is_whole ? add_ordered_tile<kRows>(product, row, column) : add_ordered_tile<1>(product, row, column);
    row += is_whole ? kRows : 1;
  }
  return columns;
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

Index add_ordered_product(const OrderedProduct& product) { return TINDRA_DISPATCH(add_ordered_product)(product); }

}  // namespace tindra::kernels
#endif
