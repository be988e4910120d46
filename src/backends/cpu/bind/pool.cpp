#include "backends/cpu/bind/binders.hpp"
#include "kernels/conv/byte_window.hpp"
#include "kernels/simd/selection.hpp"

namespace tindra::cpu {
namespace {

bool emit_byte_pool(PlanBuilder& plan, const Window& window, const RowsView& input, const RowsView& output) {
  const kernels::ImageSweep sweep = sweep_of(input.shape()[0], window);
  const kernels::ByteWindow kernel(plan.threads(), sweep, input.shape()[1]);
  const kernels::Demand demand = kernel.max_pool_demand();
  plan.emit(
      "integer max pool", demand, {input, output},
      [kernel, in = input.pitch, out = output.pitch, is_signed = input.type == DType::kInt8](const StepCall& call) {
        kernel.max_pool(call.workspace(), {call.at<std::uint8_t>(0), in}, is_signed, {call.at<std::uint8_t>(1), out});
      });
  tile_by_window_rows(plan, sweep, {input, output});
  return true;
}

// Plane by plane, since the indices count in planes.
bool bind_max_pool_with_indices(NodeBinding& binding) {
  const Window window = fixed_window(binding.node(), binding.input_infos());
  if (window.size() > 3 || binding.attributes().get_flag("storage_order")) return false;
  const kernels::ImageSweep sweep = sweep_of(1, window);
  const kernels::Sweep& width = sweep.width;
  constexpr Index kFarthest = Index{1} << 26U;  // So that no position overflows 32 bits, even in a vector's last lane.
  if (sweep.input_pixels() == 0 || std::max({sweep.input_pixels(), sweep.taps(), width.stride, window.back().extent(),
                                             width.pad_before}) > kFarthest)
    return false;
  const View input = binding.plan().row_major(binding.input(0));
  const View indices = binding.new_output(1, row_major_order(input.rank()));
  const View maxima = binding.new_output(0, row_major_order(input.rank()));
  const Index row_room = round_up(width.output, kernels::kMaxLanes);
  const auto kernel = [sweep, row_room](const StepCall& call, Index first, Index count, int thread) {
    auto* const places = reinterpret_cast<std::int32_t*>(call.workspace().scratch(thread));
    std::int32_t* const lines = places + row_room;
    const Index columns = sweep.width.output;
    for (Index row = first; row < first + count; ++row) {
      const Index plane = row / sweep.output_rows() * sweep.input_pixels();
      std::size_t line_count = 0;
      sweep.for_each_line(row % sweep.output_rows(), [&](Index line, Index) {
        lines[line_count++] = static_cast<std::int32_t>(line * sweep.width.input);
      });
      kernels::locate_maxima(call.at(0) + plane, {lines, line_count}, sweep.width, call.at(2) + row * columns, places);
      std::int64_t* const out = call.at<std::int64_t>(1) + row * columns;
      for (Index x = 0; x < columns; ++x) out[x] = places[x] < 0 ? -1 : plane + places[x];
    }
  };
  emit_by_rows(binding.plan(), "max pool with indices", maxima.layout.size() / width.output,
               static_cast<double>(sweep.taps() * row_room), {.thread_floats = row_room + sweep.taps() / width.kernel},
               {input, indices, maxima}, kernel);
  return true;
}

bool bind_pool(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const DType type = binding.input_info(0).type;
  if (type == DType::kFloat32 && binding.node().output(0) != ValueId::kNone &&
      binding.node().output(1) != ValueId::kNone)
    return bind_max_pool_with_indices(binding);
  const bool has_bytes = (type == DType::kUInt8 || type == DType::kInt8) && binding.node().is("MaxPool");
  if (!is_simple_node(binding, has_bytes ? type : DType::kFloat32)) return false;
  const Window window = fixed_window(binding.node(), binding.input_infos());
  if (window.size() > 3) return false;
  const AxisOrder order = channels_last_order(binding.input_info(0).rank());
  const RowsView input = binding.input_rows(0, order);
  const RowsView output = binding.new_output_rows(0, order);
  if (has_bytes) return emit_byte_pool(binding.plan(), window, input, output);
  const kernels::ImageSweep sweep = sweep_of(input.shape()[0], window);
  const kernels::SlidingWindow kernel(binding.plan().threads(), sweep, input.shape()[1]);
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
  tile_by_window_rows(binding.plan(), sweep, {input, output});
  return true;
}

}  // namespace

void add_pool_binders(BinderTable& table) { table["MaxPool"] = table["AveragePool"] = bind_pool; }

}  // namespace tindra::cpu
