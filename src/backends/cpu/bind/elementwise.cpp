#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "base/text.hpp"
#include "kernels/elementwise_chain.hpp"

namespace tindra::cpu {
namespace {

// The inputs, broadcast, then the output, with the loops that step through them all.
struct ElementwiseOperands {
  explicit ElementwiseOperands(NodeBinding& binding) {
    PlanBuilder& plan = binding.plan();
    const Shape shape = binding.output_shape();
    // The output lies as the largest input does, and as a channels-last one if several are as large.
    AxisOrder order = row_major_order(static_cast<int>(shape.size()));
    Index largest = 0;
    for (int i = 0; i < binding.node().input_count(); ++i) {
      const View input = binding.input(i);
      views.push_back(plan.broadcast(input, shape));
      if (input.layout.size() < largest || (input.layout.size() == largest && input.layout.is_row_major())) continue;
      largest = input.layout.size();
      if (largest == views.back().layout.size()) order = views.back().layout.memory_order();
    }
    const RowsView rows = binding.new_output_rows(0, order);
    // Rows of one element in a Concat would leave no consecutive floats to work on.
    const bool is_scattered = !order.empty() && shape[order.back()] == 1 && rows.pitch != 1;
    views.push_back(is_scattered ? binding.new_output(0, order) : View(rows));
    if (join()) return;
    for (int i = 0; i < binding.node().input_count(); ++i)
      views[i] = plan.broadcast(plan.row_major(binding.input(i)), shape);
    TINDRA_ASSERT(join());
  }

  bool join() {
    std::vector<Walk> walks = {views.back().layout.walk()};
    for (std::size_t i = 0; i + 1 < views.size(); ++i) walks.push_back(views[i].layout.walk());
    std::optional<kernels::LoopNest> joined = kernels::LoopNest::join(walks);
    if (joined) nest = std::move(*joined);
    return joined.has_value();
  }

  std::vector<View> views;
  kernels::LoopNest nest;
};

bool bind_chain(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const std::size_t inputs = binding.node().inputs.size();
  const std::vector<kernels::ChainLink> links = links_of(binding.attributes(), inputs);
  const ElementwiseOperands operands(binding);
  const kernels::ElementwiseChain chain(operands.nest, links);
  const auto name = [](const kernels::ChainLink& link) {
    return link.kind == kernels::ChainLink::Kind::kUnary ? name_of(link.unary) : name_of(link.binary);
  };
  binding.plan().emit(tindra::join(links, " + ", name), chain.demand(), operands.views,
                      [chain, inputs](const StepCall& call) {
                        std::array<const float*, kernels::kMaxChainInputs> pointers{};
                        for (std::size_t i = 0; i < inputs; ++i) pointers.at(i) = call.at(i);
                        chain.run(call.workspace(), pointers, call.at(inputs));
                      });
  return true;
}

bool bind_where(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (binding.output_info(0).type != DType::kFloat32) return false;
  const ElementwiseOperands operands(binding);
  const kernels::LoopNest& nest = operands.nest;
  constexpr Index kBlock = 4096;
  const kernels::BlockSchedule schedule(nest, ceil_div(kBlock, nest.sizes.back()), kBlock,
                                        2 * static_cast<double>(nest.elements()));
  const std::array<kernels::BlockWalk, 4> walks = {{{nest, 1}, {nest, 2}, {nest, 3}, {nest, 0}}};
  binding.plan().emit("where", {.tasks = schedule.tasks()}, operands.views, [schedule, walks](const StepCall& call) {
    call.threads().run(schedule.tasks(), [&](Index task, int) {
      schedule.for_each_block(task, [&](const kernels::BlockSchedule::Block& block) {
        const auto start = [&](std::size_t i, Index row) {
          return walks.at(i).offset_of(block) + row * walks.at(i).pitch;
        };
        for (Index row = 0; row < block.rows; ++row) {
          const auto* condition = call.at<std::uint8_t>(0) + start(0, row);
          const float* if_true = call.at(1) + start(1, row);
          const float* if_false = call.at(2) + start(2, row);
          float* out = call.at(3) + start(3, row);
          for (Index i = 0; i < block.columns; ++i) {
            out[i] = *(condition[i * walks[0].step] != 0 ? if_true + i * walks[1].step : if_false + i * walks[2].step);
          }
        }
      });
    });
  });
  return true;
}

}  // namespace

void add_elementwise_binders(BinderTable& table) {
  table["tindra.cpu.Elementwise"] = bind_chain;
  table["Where"] = bind_where;
}

}  // namespace tindra::cpu
