#pragma once

#include "backends/backend.hpp"
#include "kernels/rows/element_map.hpp"

namespace tindra::cpu {

using kernels::RowOp;

// Whether a Formula can compute in this type. It takes a uint64 for the int64 of the same bits.
bool has_row_functions(DType type);

// The first type from this one on that has a row function for `op`.
DType computing_type(RowOp op, DType type);

// Elementwise arithmetic on views of any types, which broadcast to one shape. It becomes one step:
//   Formula f(plan, shape);
//   const View y = f.emit("twice", f.apply(RowOp::kMul, f.input(x), 2));
class Formula {
 public:
  struct Term {
    std::size_t number;
    DType type;
  };

  Formula(PlanBuilder& plan, Shape shape) : plan_(plan), shape_(std::move(shape)) {}

  Term input(const View& view);
  Term constant(double value, DType type);
  Term cast(Term term, DType type);

  // In the first type that holds both operands and has the function, which the result then has too.
  Term apply(RowOp op, Term a, Term b);
  Term apply(RowOp op, Term a, double b);
  Term apply(RowOp op, Term a) { return apply(op, a, a); }

  Term magnitude(Term term);
  Term select(Term condition, Term yes, Term no);                  // The last two have one type.
  Term quantize(Term x, Term scale, Term zero_point, DType type);  // As kernels::quantization_function().

  // `result` is the last term made.
  View emit(std::string_view name, Term result);
  void emit_output(NodeBinding& binding, std::string_view name, Term result);  // Cast to the type of output 0.

 private:
  Term add(kernels::RowFunction function, DType type, std::array<std::size_t, 3> operands);
  View emit_into(std::string_view name, Term result, FunctionRef<View(const AxisOrder&)> new_output);

  PlanBuilder& plan_;
  Shape shape_;
  std::vector<View> inputs_;
  std::vector<kernels::ElementMap::Value> values_;
};

// The view itself if it has that type.
View emit_cast(PlanBuilder& plan, const View& view, DType type);

}  // namespace tindra::cpu
