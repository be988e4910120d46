#include "backends/cpu/bind/binders.hpp"
#include "kernels/conv/byte_window.hpp"

namespace tindra::cpu {
namespace {

bool emit_byte_pool(PlanBuilder& plan, const Window& window, const RowsView& input, const RowsView& output) {
  const kernels::ByteWindow kernel(sweep_of(input.shape()[0], window), input.shape()[1]);
  const kernels::Demand demand = kernel.max_pool_demand();
  plan.emit(
      "integer max pool", demand, {input, output},
      [kernel, in = input.pitch, out = output.pitch, is_signed = input.type == DType::kInt8](const StepCall& call) {
        kernel.max_pool(call.workspace(), {call.at<std::uint8_t>(0), in}, is_signed, {call.at<std::uint8_t>(1), out});
      });
  return true;
}

bool bind_pool(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const DType type = binding.input_info(0).type;
  const bool has_bytes = (type == DType::kUInt8 || type == DType::kInt8) && binding.node().is("MaxPool");
  if (!is_simple_node(binding, has_bytes ? type : DType::kFloat32)) return false;
  const Window window = fixed_window(binding.node(), binding.input_infos());
  if (window.size() > 3) return false;
  const AxisOrder order = channels_last_order(binding.input_info(0).rank());
  const RowsView input = binding.input_rows(0, order);
  const RowsView output = binding.new_output_rows(0, order);
  if (has_bytes) return emit_byte_pool(binding.plan(), window, input, output);
  const kernels::SlidingWindow kernel(sweep_of(input.shape()[0], window), input.shape()[1]);
  const bool takes_maximum = binding.node().is("MaxPool");
  const bool counts_padding = binding.attributes().get_flag("count_include_pad");
  kernels::Demand demand = kernel.demand();
  demand.flops /= 2;
  binding.plan().emit(takes_maximum ? "max pool" : "average pool", demand, {input, output},
                      [=, in = input.pitch, out = output.pitch](const StepCall& call) {
                        if (takes_maximum)
                          return kernel.max_pool(call.workspace(), call.rows(0, in), call.rows(1, out));
                        kernel.average_pool(call.workspace(), call.rows(0, in), call.rows(1, out), counts_padding);
                      });
  return true;
}

}  // namespace

void add_pool_binders(BinderTable& table) { table["MaxPool"] = table["AveragePool"] = bind_pool; }

}  // namespace tindra::cpu
