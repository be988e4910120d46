#pragma once

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/window_walks.hpp"
#include "backends/cpu/operators.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "kernels/product/gemm.hpp"

// What the binders of convolutions and matrix products share.

namespace tindra::cpu {

// The weights that were packed at load.
View packed_weights(NodeBinding& binding, const PackedFactors& factors, const WeightPacking& packing);

// A step that packs float32 weights in every run.
View emit_packing(PlanBuilder& plan, const View& weights, const WeightPacking& packing);

// The bias, residual and output of a fused operator, which a step lists in that order after its other operands.
struct EpilogueViews {
  EpilogueViews(NodeBinding& binding, const fused::Epilogue& epilogue, const AxisOrder& order);

  // What a step keeps of it.
  struct Bound {
    Index residual_pitch;
    Index output_pitch;
    kernels::Unary activation;

    kernels::Epilogue epilogue(const StepCall& call, std::size_t first) const {
      return {call.at(first), call.rows(first + 1, residual_pitch), activation};
    }
    kernels::Rows output(const StepCall& call, std::size_t first) const { return call.rows(first + 2, output_pitch); }
  };

  View bias;
  RowsView residual;
  RowsView output;
  Bound bound{};
};

// The first factor of a MatMul as batches of rows, and which matrices meet in each product.
struct MatrixBatch {
  // `b_batch` is the leading axes of the second factor. With a single matrix there, all of A's are rows of one product.
  MatrixBatch(PlanBuilder& plan, View given, const Shape& b_batch);

  View a;
  Index rows = 0;
  Walk row_walk;
  Index matrices = 1;
  Walk a_matrices;  // In elements.
  Walk b_matrices;  // In matrices.
};

// The operands of a convolution's prologue, if it has one.
struct PrologueViews {
  RowsView scale;  // A row for each sample.
  View shift;
  kernels::Unary activation;
};

// What a row of a product's first factor takes in, over all its segments and instances.
template <class Problem>
Range around_row(const Problem& problem, Index segment_depth) {
  Range segments{kernels::kAllLines.end, kernels::kZeroSegment};
  for (const Index start : problem.segments) {
    if (start != kernels::kZeroSegment) segments = {std::min(segments.first, start), std::max(segments.end, start)};
  }
  if (segments.first > segments.end) return {};
  const auto [lowest, highest] = std::ranges::minmax(problem.instances, {}, &Problem::Instance::a);
  return {segments.first + lowest.a, segments.end + highest.a + segment_depth};
}

// Lets the last step, which is that product, run by tile if all its instances share their rows.
void tile_product(PlanBuilder& plan, const kernels::GemmProblem& problem, Index result_pitch, Index residual_pitch = 0,
                  std::size_t residual_operand = 0);

// The step of a MatMul, or of a convolution as a matrix product.
void emit_product(PlanBuilder& plan, const std::string& name, const kernels::GemmProblem& problem, const View& a,
                  const View& weights, const EpilogueViews& tail, const PrologueViews& head = {});

}  // namespace tindra::cpu
