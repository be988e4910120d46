#include <utility>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/elementwise_operands.hpp"
#include "backends/cpu/byte_operators.hpp"
#include "kernels/rows/elementwise_chain.hpp"

namespace tindra::cpu {
namespace {

// `grids` are the result's and then the inputs'.
bool emit_chain(NodeBinding& binding, const fused::Elementwise& op, std::string name,
                std::vector<ByteGrid> grids = {}) {
  const std::size_t inputs = op.inputs.size();
  std::vector<View> given(binding.node().input_count());
  for (int i = 0; i < std::ssize(given); ++i) given[i] = binding.input(i);
  const ElementwiseOperands operands(binding.plan(), given, binding.output_shape(),
                                     [&](const AxisOrder& order) { return new_elementwise_output(binding, order); });
  const kernels::ElementwiseChain chain(operands.nest, op.links, std::move(grids));
  binding.plan().emit(std::move(name), chain.demand(), operands.views, [chain, inputs](const StepCall& call) {
    std::array<const void*, kernels::kMaxChainInputs> pointers{};
    for (std::size_t i = 0; i < inputs; ++i) pointers.at(i) = call.at<void>(i);
    chain.run(call.workspace(), pointers, call.at<void>(inputs));
  });
  tile_by_loops(binding.plan(), operands.nest, chain.schedule());
  return true;
}

bool bind_chain(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<fused::Elementwise>(binding.node());
  return emit_chain(binding, op, op.text());
}

bool bind_byte_chain(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<ByteChain>(binding.node());
  std::vector<ByteGrid> grids = op.input_grids;
  grids.insert(grids.begin(), op.result);
  return emit_chain(binding, op.chain, op.text(), std::move(grids));
}

}  // namespace

void add_elementwise_binders(BinderTable& table) {
  table.of<fused::Elementwise>() = bind_chain;
  table.of<ByteChain>() = bind_byte_chain;
}

}  // namespace tindra::cpu
