#pragma once

#include <array>

#include "backends/cpu/bind/products.hpp"
#include "backends/cpu/byte_operators.hpp"
#include "kernels/conv/padded_bytes.hpp"
#include "kernels/product/byte_gemm.hpp"

// What the binders of convolutions and of matrix products of 8-bit integers share.

namespace tindra::cpu {

class ByteProductBinder {
 protected:
  // The operands of a product's step.
  enum Slot : std::uint8_t {
    kX,
    kXZero,
    kWeights,
    kColumnSums,
    kWeightsZero,
    kExtraIndex,
    kExtraWeights,
    kScale,
    kXScale,
    kBias,
    kResidual,
    kTable,
    kResult,
    kSlots,
  };

  explicit ByteProductBinder(NodeBinding& binding);

  // What a step keeps of its settings, and joins with its operands' addresses in each run.
  class Bound {
   public:
    Bound(const kernels::SumsEpilogue& settings, bool is_signed) : settings_(settings), is_signed_(is_signed) {}

    kernels::SumsEpilogue epilogue(const StepCall& call) const;
    ByteGrid x_grid(const StepCall& call) const;  // Without a scale.

   private:
    kernels::SumsEpilogue settings_;
    bool is_signed_;
  };
  Bound bind_epilogue();

  kernels::ByteShape checked_panels() const;

  // A copy that a product can read, whose axes but the innermost of `order` are `axes`.
  RowsView padded_copy(const RowsView& input, const AxisOrder& order, std::vector<kernels::PaddedBytes::Axis> axes);

  Step& emit(const std::string& name, const kernels::Demand& demand, const View& x, StepFunction run);
  void emit_gemm(const std::string& name, const kernels::ByteGemmProblem& problem, const View& x);
  Images images(const RowsView& x) const { return {x, result_, residual_pitch_, kResidual}; }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  ByteProduct op_;
  bool is_signed_;
  AxisOrder order_;  // Of the result.
  std::array<View, kSlots> views_;
  RowsView result_;  // These two are set by bind_epilogue().
  Index residual_pitch_ = 0;
};

void bind_byte_conv(NodeBinding& binding, SharedByPlans& shared);
void bind_byte_matmul(NodeBinding& binding);

}  // namespace tindra::cpu
