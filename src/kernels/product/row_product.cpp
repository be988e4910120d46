#include "kernels/product/row_product.hpp"

#include <array>
#include <cmath>

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/row_statistics.hpp"

namespace tindra::kernels {

bool RowProduct::suits([[maybe_unused]] const PackedShape& weights) {
#ifdef __wasm__
  return false;  // Said outright, so that the module leaves the code out.
#else
  constexpr Index kLineFloats = 16;  // Memory comes in whole cache lines, so narrower panels could pass over little.
  constexpr Index kFewestWeights = Index{1} << 16U;
  return weights.size() >= kFewestWeights && weights.width(0) >= kLineFloats &&
         weights.depth() <= std::numeric_limits<std::int32_t>::max();
#endif
}

RowProduct::RowProduct(const PackedShape& weights, const Threads& threads)
    : packed_(weights),
      panel_groups_(weights.panels(), round_up(ceil_div(weights.panels(), kMostRowPanels), Index{threads.count()})) {}

Demand RowProduct::demand() const {
  return {.tasks = panel_groups_.count(),
          .shared_floats = 2 * packed_.depth(),
          .flops = 2.0 * static_cast<double>(packed_.depth() * packed_.columns())};
}

bool RowProduct::are_finite(const Threads& threads, const float* weights) const {
  if (*weights_ == Weights::kUnchecked) {
    std::atomic<Weights> found = Weights::kFinite;
    threads.run(packed_.panels(), [&](Index panel, int) {
      float sum = 0;
      reduce_rows(Reduction::kSum, {weights + packed_.offset(panel)}, 1, &sum, 1,
                  packed_.depth() * packed_.width(panel));
      if (!std::isfinite(sum)) found = Weights::kNotFinite;
    });
    *weights_ = found.load();
  }
  return *weights_ == Weights::kFinite;
}

RowFactors RowProduct::factors_of(const Workspace& workspace, const float* row, const float* weights) const {
  const Index depth = packed_.depth();
  // The hardware fetches a few lines beyond each gap, so a few zeros save nothing.
  if (std::count(row, row + depth, 0.0F) <= depth / 6 || !are_finite(workspace.threads, weights)) return {row, depth};
  float* const values = workspace.shared;
  auto* const steps = reinterpret_cast<std::int32_t*>(values + depth);
  Index count = 0;
  for (std::int32_t step = 0; step < depth; ++step) {
    values[count] = row[step];
    steps[count] = step;
    count += row[step] != 0 ? 1 : 0;
  }
  return {values, count, steps};
}

void RowProduct::run(const Workspace& workspace, const float* row, const float* weights, float* out,
                     const Epilogue& epilogue) const {
  const RowFactors factors = factors_of(workspace, row, weights);
  workspace.threads.run(panel_groups_.count(), [&](Index group, int) {
    const auto [first, end] = panel_groups_[group];
    const Index column = packed_.first_column(first);
    const Index columns = std::min(packed_.first_column(end), packed_.columns()) - column;
    const Epilogue own = epilogue.from(0, column);
    std::array<float, kMostRowPanels * kMaxPanelWidth> sums{};
    if (own.bias != nullptr) std::copy_n(own.bias, columns, sums.data());
    for (Index panel = first, count = 0; panel < end; panel += count) {
      count = packed_.alike(panel, end);
      add_row_product(factors, {weights + packed_.offset(panel), count, packed_.depth(), packed_.width(panel)},
                      &sums[packed_.first_column(panel) - column]);
    }
    const Rows result{sums.data()};
    if (own.residual.data != nullptr) apply_binary(BinaryOp::kAdd, result, own.residual, result, 1, columns);
    apply_unary(own.activation, result, {out + column}, 1, columns);
  });
}

}  // namespace tindra::kernels
