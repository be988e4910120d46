#pragma once

#include <atomic>
#include <memory>

#include "kernels/product/packed_matrix.hpp"
#include "kernels/simd/row_panels.hpp"

namespace tindra::kernels {

// One row times large constant weights, which takes as long as they take to arrive. Memory delivers several panels at
// once faster than one after another. And after a Relu much of the row is zero, so the weights that would meet those
// zeros are not read.
//
// Zero times an infinite weight is NaN, so the first run that could pass over any weights checks them all.
class RowProduct {
 public:
  static bool suits(const PackedShape& weights);

  RowProduct(const PackedShape& weights, const Threads& threads);

  Demand demand() const;
  void run(const Workspace& workspace, const float* row, const float* weights, float* out,
           const Epilogue& epilogue) const;

 private:
  enum class Weights : std::uint8_t { kUnchecked, kFinite, kNotFinite };

  RowFactors factors_of(const Workspace& workspace, const float* row, const float* weights) const;
  bool are_finite(const Threads& threads, const float* weights) const;

  PackedShape packed_;
  Pieces panel_groups_;
  std::shared_ptr<std::atomic<Weights>> weights_ = std::make_shared<std::atomic<Weights>>(Weights::kUnchecked);
};

}  // namespace tindra::kernels
