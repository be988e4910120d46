#pragma once

#include "backends/cpu/bind/formula.hpp"
#include "ops/tensor/rules.hpp"

namespace tindra::cpu {

// Reduces a view that is not empty along `axes`, which stay with the size 1. `op` is kAdd, kMul, kMax or kMin, and
// works in `type`, which must have it.
View emit_reduction(PlanBuilder& plan, const View& input, const AxisSet& axes, RowOp op, DType type);

// For what the kernels of float32 lack: any Reduce* node, and ArgMax or ArgMin, whose `op` is kMax or kMin.
bool bind_derived_reduction(NodeBinding& binding);
bool bind_derived_arg_extreme(NodeBinding& binding, int axis, RowOp op, bool takes_last);

}  // namespace tindra::cpu
