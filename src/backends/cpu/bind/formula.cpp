#include "backends/cpu/bind/formula.hpp"

#include "backends/cpu/bind/elementwise_operands.hpp"
#include "backends/cpu/bind/tiles.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::cpu {

DType computing_type(RowOp op, DType type) {
  while (kernels::row_function(op, type) == nullptr) {
    type = kernels::wider_type(type);
    TINDRA_ASSERT(type != DType::kUnknown);
  }
  return type;
}

bool has_row_functions(DType type) {
  return kernels::row_function(RowOp::kAdd, type) != nullptr || kernels::wider_type(type) != DType::kUnknown;
}

Formula::Term Formula::add(kernels::RowFunction function, DType type, std::array<std::size_t, 3> operands) {
  values_.push_back({static_cast<Index>(size_of(type)), function, operands});
  return {values_.size() - 1, type};
}

Formula::Term Formula::input(const View& view) {
  inputs_.push_back(view);
  return add(nullptr, view.type, {});
}

Formula::Term Formula::constant(double value, DType type) {
  Tensor tensor(type, {});
  narrow(&value, 1, type, tensor.mutable_raw());
  return input(plan_.constant(std::move(tensor)));
}

Formula::Term Formula::cast(Term term, DType type) {
  if (term.type == type) return term;
  if (type == DType::kBool) return apply(RowOp::kNotEqual, term, 0);
  if (is_integer(term.type) && is_integer(type) && size_of(term.type) == size_of(type)) return {term.number, type};
  if (const kernels::RowFunction convert = kernels::conversion_function(term.type, type))
    return add(convert, type, {term.number, term.number, term.number});
  const bool is_narrow = kernels::conversion_function(term.type, DType::kFloat64) == nullptr;
  return cast(cast(term, kernels::wider_type(is_narrow ? term.type : type)), type);
}

Formula::Term Formula::apply(RowOp op, Term a, Term b) {
  const DType type = computing_type(op, size_of(a.type) >= size_of(b.type) ? a.type : b.type);
  const std::size_t left = cast(a, type).number;
  const std::size_t right = a.number == b.number ? left : cast(b, type).number;
  return add(kernels::row_function(op, type), op >= RowOp::kEqual ? DType::kBool : type, {left, right, right});
}

Formula::Term Formula::apply(RowOp op, Term a, double b) {
  return apply(op, a, constant(b, computing_type(op, a.type)));
}

Formula::Term Formula::magnitude(Term term) {
  if (is_float(term.type)) return apply(RowOp::kAbs, term);
  return kind_of(term.type) == TypeKind::kSigned ? apply(RowOp::kMax, term, apply(RowOp::kMul, term, -1)) : term;
}

Formula::Term Formula::select(Term condition, Term yes, Term no) {
  return add(kernels::selection_function(size_of(yes.type)), yes.type, {condition.number, yes.number, no.number});
}

Formula::Term Formula::quantize(Term x, Term scale, Term zero_point, DType type) {
  return add(kernels::quantization_function(type), type, {x.number, scale.number, zero_point.number});
}

View Formula::emit_into(std::string_view name, Term result, FunctionRef<View(const AxisOrder&)> new_output) {
  TINDRA_ASSERT(result.number + 1 == values_.size());
  if (values_.back().function == nullptr) {
    View same = plan_.broadcast(inputs_.back(), shape_);
    same.type = result.type;
    return same;
  }
  ElementwiseOperands operands(plan_, inputs_, shape_, new_output);
  const kernels::ElementMap map(operands.nest, std::move(values_));
  plan_.emit(std::string(name), map.demand(), operands.views, [map, inputs = inputs_.size()](const StepCall& call) {
    map.run(call.workspace(), [&](std::size_t i) { return call.at<const void>(i); }, call.at<void>(inputs));
  });
  tile_by_loops(plan_, operands.nest, map.schedule());
  return std::move(operands.views.back());
}

View Formula::emit(std::string_view name, Term result) {
  return emit_into(name, result, [&](const AxisOrder& order) { return plan_.temporary(result.type, shape_, order); });
}

void Formula::emit_output(NodeBinding& binding, std::string_view name, Term result) {
  binding.set_output(0, emit_into(name, cast(result, binding.output_info(0).type),
                                  [&](const AxisOrder& order) { return new_elementwise_output(binding, order); }));
}

View emit_cast(PlanBuilder& plan, const View& view, DType type) {
  Formula f(plan, view.shape());
  return f.emit("cast", f.cast(f.input(view), type));
}

}  // namespace tindra::cpu
