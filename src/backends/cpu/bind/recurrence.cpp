#include "kernels/product/recurrence.hpp"

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/operators.hpp"

namespace tindra::cpu {
namespace {

void require_valid_lengths(const std::int32_t* lengths, const kernels::RecurrenceProblem& problem) {
  for (Index sample = 0; lengths != nullptr && sample < problem.batch; ++sample) {
    TINDRA_REQUIRE(lengths[sample] >= 0 && lengths[sample] <= problem.steps, kRunFailed,
                   "a sequence length is {}, but there are {} steps", lengths[sample], problem.steps);
  }
}

// For weights that are not constant.
View emit_state_packing(PlanBuilder& plan, const View& weights, kernels::Cell cell, Index units) {
  const Index directions = weights.shape()[0];
  const Index blocks = ceil_div(units, kernels::kCellBlock);
  const Index given_floats = weights.layout.size() / directions;
  const Index floats = kernels::Recurrence::packed_floats(cell, units);
  View packed = plan.temporary(DType::kFloat32, {directions, floats});
  emit_by_rows(plan, "pack", directions * blocks, 0.5 * static_cast<double>(floats) / static_cast<double>(blocks), {},
               {weights, packed}, [=](const StepCall& call, Index first, Index count, int) {
                 for (Index i = first; i < first + count; ++i) {
                   kernels::Recurrence::pack_block(cell, units, i % blocks, call.at(0) + i / blocks * given_floats,
                                                   call.at(1) + i / blocks * floats);
                 }
               });
  return packed;
}

bool bind_recurrence(NodeBinding& binding, SharedByPlans& /*shared*/) {
  constexpr int kOutputs = 3;
  std::vector<View> views;
  const auto op = fused::read<Recurrence>(binding.node());
  for (const ValueId id : {op.from_input, op.weights, op.candidate_bias, op.lengths, op.first_state, op.first_cell})
    views.push_back(binding.plan().row_major(binding.input(id)));
  if (views[1].rank() == 3) views[1] = emit_state_packing(binding.plan(), views[1], op.cell, op.units);
  const bool batch_first = op.batch_first;
  const kernels::RecurrenceProblem problem{.cell = op.cell,
                                           .steps = views[0].shape()[batch_first ? 1 : 0],
                                           .batch = views[0].shape()[batch_first ? 0 : 1],
                                           .units = op.units,
                                           .directions = views[1].shape()[0],
                                           .reverse = op.reverse,
                                           .batch_first = batch_first};
  for (int i = 0; i < kOutputs; ++i) {
    // The directions of a step lie side by side, since that is how the next layer reads them.
    const AxisOrder order = i == 0 && !batch_first ? AxisOrder{0, 2, 1, 3} : row_major_order(i == 0 ? 4 : 3);
    views.push_back(binding.node().output(i) != ValueId::kNone ? binding.new_output(i, order) : View{});
  }
  const kernels::Recurrence kernel(problem);
  const Index gates = kernels::gates_of(problem.cell);
  const auto run = [kernel, problem](const StepCall& call) {
    require_valid_lengths(call.at<std::int32_t>(3), problem);
    kernel.run(call.workspace(), {call.at(0), call.at(1), call.at(2), call.at<std::int32_t>(3), call.at(4), call.at(5),
                                  call.at(6), call.at(7), call.at(8)});
  };
  binding.plan()
      .emit(gates == 4   ? "lstm"
            : gates == 3 ? "gru"
                         : "rnn",
            kernel.demand(), views, run)
      .output_shape = binding.output_shape();
  return true;
}

}  // namespace

void add_recurrence_binders(BinderTable& table) { table.of<Recurrence>() = bind_recurrence; }

}  // namespace tindra::cpu
