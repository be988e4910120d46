#include "kernels/simd/row_panels.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/row_panels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

template <int kPanels, int kVectors>
void add_to_vectors(const RowFactors& row, const RowPanels& panels, float* sums) {
  if constexpr (kPanels > 1) {
    if (panels.count < kPanels) return add_to_vectors<kPanels - 1, kVectors>(row, panels, sums);
  } else if constexpr (kVectors > 1) {
    if (panels.width < kVectors * kLanes) return add_to_vectors<1, kVectors - 1>(row, panels, sums);
  }
  constexpr Index kWidth = kVectors * kLanes;
  constexpr Index kLineFloats = 16;
  constexpr Index kFloatsAhead = 768;  // In all panels together.
  const Index distance = std::min(kFloatsAhead / (kPanels * kWidth), row.count);
  const auto step_at = [&](Index i) { return row.steps != nullptr ? row.steps[i] : i; };
  Vec totals[kPanels * kVectors];
  TINDRA_UNROLL
  for (int v = 0; v < kPanels * kVectors; ++v) totals[v] = load(sums + v * kLanes);
  for (Index i = 0; i < row.count; ++i) {
    // The panels that follow are read at the same steps.
    const Index ahead = i + distance;
    const Index upcoming = ahead < row.count ? step_at(ahead) : step_at(ahead - row.count) + kPanels * panels.depth;
    const Index step = step_at(i);
    const Vec factor = splat(row.values[i]);
    TINDRA_UNROLL
    for (int v = 0; v < kPanels * kVectors; ++v) {
      const Index column = v % kVectors * kLanes;
      const ConstRows weights{panels.data + v / kVectors * panels.depth * kWidth + column, kWidth};
      if (column % kLineFloats == 0) __builtin_prefetch(weights.row(upcoming));
      totals[v] = hn::MulAdd(factor, load(weights.row(step)), totals[v]);
    }
  }
  TINDRA_UNROLL
  for (int v = 0; v < kPanels * kVectors; ++v) store(totals[v], sums + v * kLanes);
}

}  // namespace

void add_row_product(const RowFactors& row, const RowPanels& panels, float* sums) {
  add_to_vectors<kMostRowPanels, kWidestPanel>(row, panels, sums);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void add_row_product(const RowFactors& row, const RowPanels& panels, float* sums) {
  TINDRA_DISPATCH(add_row_product)(row, panels, sums);
}

}  // namespace tindra::kernels
#endif
