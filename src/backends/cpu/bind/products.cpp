#include "backends/cpu/bind/products.hpp"

namespace tindra::cpu {

View packed_weights(NodeBinding& binding, const PackedFactors& factors, const WeightPacking& packing) {
  View weights = binding.plan().row_major(binding.input(factors.weights));
  const Index wanted = packing.floats();
  TINDRA_REQUIRE(weights.layout.size() == wanted, kInvalidModel,
                 "the packed weights have {} elements, and those of the shape {} have {}", weights.layout.size(),
                 to_string(factors.weight_shape), wanted);
  return weights;
}

View emit_packing(PlanBuilder& plan, const View& weights, const WeightPacking& packing) {
  View packed = plan.temporary(DType::kFloat32, {packing.floats()});
  if (packing.floats() == 0) return packed;
  const double cycles = 0.5 * static_cast<double>(packing.floats()) / static_cast<double>(packing.tasks());
  emit_by_rows(plan, "pack", packing.tasks(), cycles, {}, {weights, packed},
               [packing](const StepCall& call, Index first, Index count, int) {
                 for (Index task = first; task < first + count; ++task) packing.pack(task, call.at(0), call.at(1));
               });
  return packed;
}

EpilogueViews::EpilogueViews(NodeBinding& binding, const fused::Epilogue& epilogue, const AxisOrder& order)
    : bias(binding.plan().row_major(binding.input(epilogue.bias))) {
  if (const View addend = binding.input(epilogue.residual)) {
    const Shape shape = binding.output_shape();
    residual = addend.shape() == shape ? binding.input_rows(epilogue.residual, order)
                                       : binding.plan().rows(binding.plan().broadcast(addend, shape), order);
  }
  output = binding.new_output_rows(0, order);
  bound = {residual.pitch, output.pitch, epilogue.activation};
}

MatrixBatch::MatrixBatch(PlanBuilder& plan, View given, const Shape& b_batch) : a(std::move(given)) {
  Shape batch;
  if (element_count(b_batch) != 1) {
    batch =
        to_constants(broadcast(to_syms(std::span(a.shape()).first(a.rank() - 2)), to_syms(b_batch))).value_or(Shape{});
    Shape full = batch;
    full.insert(full.end(), a.shape().end() - 2, a.shape().end());
    a = plan.broadcast(a, full);
    b_matrices = Layout::row_major(b_batch).broadcast_to(batch).value_or(Layout()).walk();
  }
  const auto batch_rank = static_cast<int>(batch.size());
  const int last = a.rank() - 1;
  // The last axis must be consecutive, and the rows must have loops of their own.
  const std::optional<Walk> depth = a.layout.walk(last, last + 1);
  if (!depth || !Layout({a.shape()[last]}, *depth, 0).is_row_major() || !a.layout.walk(batch_rank, last))
    a = plan.row_major(a);
  rows = element_count(std::span(a.shape()).subspan(batch_rank, last - batch_rank));
  row_walk = a.layout.walk(batch_rank, last).value_or(Walk{});
  matrices = element_count(batch);
  a_matrices = a.layout.walk(0, batch_rank).value_or(Walk{});
}

void tile_product(PlanBuilder& plan, const kernels::GemmProblem& problem, Index result_pitch, Index residual_pitch,
                  std::size_t residual_operand) {
  if (!problem.instances_share_rows || problem.instances.empty()) return;
  tile_by_product_rows(plan, {problem.rows,
                              problem.row_walk,
                              around_row(problem, problem.segment_depth),
                              {result_pitch, std::ssize(problem.instances) * problem.columns},
                              residual_pitch,
                              residual_operand});
}

void emit_product(PlanBuilder& plan, const std::string& name, const kernels::GemmProblem& problem, const View& a,
                  const View& weights, const EpilogueViews& tail, const PrologueViews& head) {
  kernels::Gemm gemm(problem, plan.threads());
  const kernels::Demand demand = gemm.demand();
  plan.emit(name, demand, {a, weights, head.scale, head.shift, tail.bias, tail.residual, tail.output},
            [gemm = std::move(gemm), tail = tail.bound, scale_pitch = head.scale.pitch,
             activation = head.activation](const StepCall& call) {
              gemm.run(call.workspace(), {call.at(0),
                                          call.at(1),
                                          tail.output(call, 4),
                                          tail.epilogue(call, 4),
                                          {call.rows(2, scale_pitch), call.at(3), activation}});
            });
  tile_product(plan, problem, tail.bound.output_pitch, tail.bound.residual_pitch, 5);
}

}  // namespace tindra::cpu
