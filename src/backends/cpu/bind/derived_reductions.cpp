// Operators that are a few reductions with formulas between them.

#include <limits>
#include <numeric>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/reduce.hpp"
#include "ops/math/reduce.hpp"
#include "ops/nn/normalization.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

bool is_wide_float(DType type) { return type == DType::kFloat32 || type == DType::kFloat64; }

// The exponentials are shifted by their largest, so that none overflows.
View emit_log_sum_exp(PlanBuilder& plan, const View& x, const AxisSet& axes) {
  const double most =
      x.type == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const View largest = emit_reduction(plan, x, axes, RowOp::kMax, x.type);
  Formula finite(plan, largest.shape());  // Infinity less itself would be NaN.
  const View shift =
      finite.emit("clip", finite.apply(RowOp::kMin, finite.apply(RowOp::kMax, finite.input(largest), -most), most));
  Formula terms(plan, x.shape());
  const Formula::Term given = terms.input(x);
  const View powers = terms.emit("exp", terms.apply(RowOp::kExp, terms.apply(RowOp::kSub, given, terms.input(shift))));
  Formula f(plan, shift.shape());
  const Formula::Term logarithm =
      f.apply(RowOp::kLog, f.input(emit_reduction(plan, powers, axes, RowOp::kAdd, x.type)));
  return f.emit("log sum exp", f.apply(RowOp::kAdd, logarithm, f.input(shift)));
}

View emit_mean(PlanBuilder& plan, const View& x, const AxisSet& axes, DType type) {
  const View sums = emit_reduction(plan, x, axes, RowOp::kAdd, type);
  const Index count = x.layout.size() / sums.layout.size();
  Formula f(plan, sums.shape());
  return f.emit("mean", f.apply(RowOp::kDiv, f.input(sums), static_cast<double>(count)));
}

View emit_function(PlanBuilder& plan, const View& x, RowOp op, DType type) {
  Formula f(plan, x.shape());
  const Formula::Term term = f.cast(f.input(x), type);
  return f.emit("map", op == RowOp::kAbs ? f.magnitude(term) : f.apply(op, term));
}

View emit_named_reduction(PlanBuilder& plan, std::string_view name, View x, const AxisSet& axes) {
  if (name == "ReduceLogSumExp") return emit_log_sum_exp(plan, x, axes);
  if (name == "ReduceMean") return emit_mean(plan, x, axes, is_float(x.type) ? x.type : DType::kInt64);
  const RowOp op = name == "ReduceMax"    ? RowOp::kMax
                   : name == "ReduceMin"  ? RowOp::kMin
                   : name == "ReduceProd" ? RowOp::kMul
                                          : RowOp::kAdd;
  const bool has_last_step = name == "ReduceL2" || name == "ReduceLogSum";
  // A product of floats may well leave their range on the way.
  const bool needs_doubles = has_last_step || (op == RowOp::kMul && is_float(x.type));
  const DType type = needs_doubles ? DType::kFloat64 : computing_type(op, x.type);
  if (name == "ReduceL1") x = emit_function(plan, x, RowOp::kAbs, type);
  if (name == "ReduceL2" || name == "ReduceSumSquare") x = emit_function(plan, x, RowOp::kMul, type);
  const View totals = emit_reduction(plan, x, axes, op, type);
  return has_last_step ? emit_function(plan, totals, name == "ReduceL2" ? RowOp::kSqrt : RowOp::kLog, type) : totals;
}

bool is_reducible(const NodeBinding& binding) {
  const TensorInfo& input = binding.input_info(0);
  return has_row_functions(input.type) && input.type != DType::kUInt64 &&
         (!is_float(input.type) || is_wide_float(input.type)) && product(input.shape.value_or(SymShape{})) != 0;
}

bool bind_mean_variance_norm(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_reducible(binding) || binding.node().op->opset < 9) return false;
  PlanBuilder& plan = binding.plan();
  const View x = binding.input(0);
  const Ints listed = mean_variance_axes(binding.node(), x.rank());
  AxisSet axes = listed.empty() ? ~AxisSet() : AxisSet();
  for (const std::int64_t axis : listed) axes[axis] = true;
  // A constant channel's mean must be exact, or its last bit would be divided by itself.
  const View mean = emit_mean(plan, x, axes, DType::kFloat64);
  const auto centred = [&](Formula& f) {
    const Formula::Term given = f.input(x);
    return f.cast(f.apply(RowOp::kSub, given, f.input(mean)), x.type);
  };
  Formula squares(plan, x.shape());
  const View variance =
      emit_mean(plan, squares.emit("square", squares.apply(RowOp::kMul, centred(squares))), axes, x.type);
  Formula root(plan, mean.shape());
  const View deviation =
      root.emit("sqrt", root.apply(RowOp::kAdd, root.apply(RowOp::kSqrt, root.input(variance)), kMeanVarianceEpsilon));
  Formula f(plan, x.shape());
  const Formula::Term deviations = centred(f);
  f.emit_output(binding, "mean variance norm", f.apply(RowOp::kDiv, deviations, f.input(deviation)));
  return true;
}

}  // namespace

bool bind_derived_reduction(NodeBinding& binding) {
  const std::string_view name = binding.node().op->name;
  const DType type = binding.input_info(0).type;
  if (!is_reducible(binding) || (name == "ReduceLogSumExp" && !is_float(type))) return false;
  const std::optional<Reduction> reduction = reduction_of(binding.node(), binding.input_infos());
  if (!reduction || reduction->axes.none()) return false;
  const View result = emit_named_reduction(binding.plan(), name, binding.input(0), reduction->axes);
  binding.set_output(0, emit_cast(binding.plan(), result, type).reshaped(binding.output_shape()));
  return true;
}

// Each element that equals its line's extreme, or is NaN, stands for its position, and the first or last of those wins.
bool bind_derived_arg_extreme(NodeBinding& binding, int axis, RowOp op, bool takes_last) {
  const Index size = binding.input(0).shape()[axis];
  if (!is_reducible(binding) || size > std::numeric_limits<std::int32_t>::max()) return false;
  PlanBuilder& plan = binding.plan();
  const View x = binding.input(0);
  const AxisSet axes = AxisSet().set(axis);
  const View extremes = emit_reduction(plan, x, axes, op, computing_type(op, x.type));

  Shape along(x.rank() - axis, 1);
  along[0] = size;
  Tensor positions(DType::kInt32, std::move(along));
  std::iota(positions.mutable_data<std::int32_t>(), positions.mutable_data<std::int32_t>() + size, 0);
  const DType position_type = size <= 256 ? DType::kUInt8 : DType::kInt32;
  Formula f(plan, x.shape());
  const Formula::Term given = f.input(x);
  Formula::Term is_extreme = f.apply(RowOp::kEqual, given, f.input(extremes));
  if (is_float(x.type)) is_extreme = f.apply(RowOp::kOr, is_extreme, f.apply(RowOp::kNotEqual, given));
  const Formula::Term position = f.input(plan.constant(convert(positions, position_type)));
  const Formula::Term loser = f.constant(takes_last ? 0 : static_cast<double>(size - 1), position_type);
  const View candidates = f.emit("mark extremes", f.select(is_extreme, position, loser));
  const View found = emit_reduction(plan, candidates, axes, takes_last ? RowOp::kMax : RowOp::kMin, position_type);
  binding.set_output(0, emit_cast(plan, found, DType::kInt64).reshaped(binding.output_shape()));
  return true;
}

void add_derived_reduction_binders(BinderTable& table) {
  table["ReduceProd"] = table["ReduceLogSumExp"] = [](NodeBinding& binding, SharedByPlans& /*shared*/) {
    return bind_derived_reduction(binding);
  };
  table["MeanVarianceNormalization"] = bind_mean_variance_norm;
}

}  // namespace tindra::cpu
