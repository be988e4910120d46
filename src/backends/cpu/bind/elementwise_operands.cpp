#include "backends/cpu/bind/elementwise_operands.hpp"

namespace tindra::cpu {

ElementwiseOperands::ElementwiseOperands(PlanBuilder& plan, std::span<const View> inputs, const Shape& shape,
                                         FunctionRef<View(const AxisOrder&)> new_output) {
  // The output lies as the largest input does, and as a channels-last one if several are as large.
  AxisOrder order = row_major_order(static_cast<int>(shape.size()));
  Index largest = 0;
  for (const View& input : inputs) {
    views.push_back(plan.broadcast(input, shape));
    if (input.layout.size() < largest || (input.layout.size() == largest && input.layout.is_row_major())) continue;
    largest = input.layout.size();
    if (largest == views.back().layout.size()) order = views.back().layout.memory_order();
  }
  views.push_back(new_output(order));
  if (join()) return;
  for (std::size_t i = 0; i < inputs.size(); ++i) views[i] = plan.broadcast(plan.row_major(inputs[i]), shape);
  TINDRA_ASSERT(join());
}

bool ElementwiseOperands::join() {
  std::vector<Walk> walks = {views.back().layout.walk()};
  for (std::size_t i = 0; i + 1 < views.size(); ++i) walks.push_back(views[i].layout.walk());
  std::optional<kernels::LoopNest> joined = kernels::LoopNest::join(walks);
  if (joined) nest = std::move(*joined);
  return joined.has_value();
}

View new_elementwise_output(NodeBinding& binding, const AxisOrder& order) {
  const RowsView rows = binding.new_output_rows(0, order);
  const bool is_scattered = !order.empty() && rows.shape()[order.back()] == 1 && rows.pitch != 1;
  return is_scattered ? binding.new_output(0, order) : View(rows);
}

}  // namespace tindra::cpu
