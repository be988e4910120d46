#include "backends/cpu/bind/products.hpp"
#include "kernels/product/row_product.hpp"

namespace tindra::cpu {
namespace {

// Packs each of B's own matrices, from rows or from columns, whichever lie ready.
View pack_matrices(PlanBuilder& plan, const View& b) {
  const int rank = b.rank();
  AxisOrder swapped = row_major_order(rank);
  std::swap(swapped[rank - 2], swapped[rank - 1]);
  const std::optional<Layout> columns = b.layout.transposed(swapped);
  const bool transposed = !b.layout.is_row_major() && columns && columns->is_row_major();
  const Index count = element_count(std::span(b.shape()).first(rank - 2));
  return emit_packing(plan, transposed ? b : plan.row_major(b),
                      WeightPacking::of_matrices(count, b.shape()[rank - 2], b.shape()[rank - 1], transposed));
}

void emit_row_product(PlanBuilder& plan, const std::string& name, const kernels::PackedShape& shape, const View& row,
                      const View& weights, const EpilogueViews& tail) {
  const kernels::RowProduct kernel(shape, plan.threads());
  plan.emit(name, kernel.demand(), {row, weights, tail.bias, tail.residual, tail.output},
            [kernel, tail = tail.bound](const StepCall& call) {
              kernel.run(call.workspace(), call.at(0), call.at(1), tail.output(call, 2).data, tail.epilogue(call, 2));
            });
}

// Unless `is_packed`, the weights are float32 as the model has them.
void bind_matmul(NodeBinding& binding, const PackedMatMul& product, bool is_packed) {
  PlanBuilder& plan = binding.plan();
  const PackedFactors& factors = product.factors;
  View a = binding.input(factors.x);
  Shape b_shape = factors.weight_shape;
  const bool has_vector = a.rank() == 1 || b_shape.size() == 1;
  if (a.rank() == 1) a.layout = a.layout.reshaped({1, a.shape()[0]});
  if (b_shape.size() == 1) b_shape.push_back(1);
  const Index depth = a.shape().back();
  const Index columns = b_shape.back();
  const WeightPacking one_matrix = WeightPacking::of_matrices(1, depth, columns, false);
  const View packed = is_packed ? packed_weights(binding, factors, one_matrix)
                                : pack_matrices(plan, binding.input(factors.weights).reshaped(b_shape));

  const MatrixBatch batch(plan, a, Shape(b_shape.begin(), b_shape.end() - 2));
  kernels::GemmProblem problem{
      .rows = batch.rows, .columns = columns, .row_walk = batch.row_walk, .segment_depth = depth};

  EpilogueViews tail(binding, product.epilogue, row_major_order(binding.output_info(0).rank()));
  if (has_vector && columns == 1 && tail.output.layout.size() > 1) {
    // The output has lost its axis of columns, so its rows are not the product's.
    tail.output = {binding.new_output(0, row_major_order(tail.output.rank())), 1};
    tail.bound.output_pitch = 1;
  }
  const kernels::PackedShape shape(depth, columns);
  if (is_packed && binding.input_info(factors.weights).constant && batch.matrices == 1 && batch.rows == 1 &&
      kernels::RowProduct::suits(shape))
    return emit_row_product(plan, "matmul of one row" + product.epilogue.text(), shape, batch.a, packed, tail);
  problem.instances.resize(batch.matrices);
  problem.instances_share_rows = batch.matrices == 1;
  for (Index i = 0; i < batch.matrices; ++i) {
    problem.instances[i] = {kernels::offset_at(batch.a_matrices, i),
                            kernels::offset_at(batch.b_matrices, i) * one_matrix.floats(),
                            i * problem.rows * tail.bound.output_pitch};
  }
  emit_product(plan, "matmul" + product.epilogue.text(), problem, batch.a, packed, tail);
}

}  // namespace

void add_matmul_binders(BinderTable& table) {
  table.of<PackedMatMul>() = [](NodeBinding& binding, SharedByPlans& /*shared*/) {
    bind_matmul(binding, fused::read<PackedMatMul>(binding.node()), true);
    return true;
  };
  table.of<fused::MatMul>() = [](NodeBinding& binding, SharedByPlans& /*shared*/) {
    const auto product = fused::read<fused::MatMul>(binding.node());
    if (product.quantization.is_present) return false;
    const Shape weights = binding.input_shape(product.weights);
    bind_matmul(binding, {{.x = product.x, .weights = product.weights, .weight_shape = weights}, product.epilogue},
                false);
    return true;
  };
}

}  // namespace tindra::cpu
