// Dynamic quantisation, and the steps on 8-bit activations that are no products.

#include <cmath>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/byte_operators.hpp"
#include "kernels/conv/byte_window.hpp"
#include "kernels/simd/byte_grids.hpp"
#include "kernels/simd/byte_rows.hpp"

namespace tindra::cpu {
namespace {

// Both passes split the data alike, so each thread finds its part in its own cache the second time.
bool bind_dynamic_quantization(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (binding.input_info(0).type != DType::kFloat32) return false;
  PlanBuilder& plan = binding.plan();
  const View given = binding.input(0);
  const AxisOrder order = given.layout.memory_order();
  const View input = plan.rows(given, order, given.rank());
  const auto output = [&](int i, DType type, const Shape& shape, const AxisOrder& nesting) {
    return binding.node().output(i) != ValueId::kNone ? binding.new_output(i, nesting) : plan.temporary(type, shape);
  };
  const Index size = input.layout.size();
  const kernels::Pieces pieces(size, kernels::worthwhile_tasks(static_cast<double>(size) / 4, plan.threads()),
                               4 * kernels::kMaxLanes);
  const auto kernel = [pieces](const StepCall& call) {
    const kernels::Rows extremes{call.workspace().shared, 2};
    call.threads().run(pieces.count(), [&](Index piece, int) {
      float* const own = extremes.row(piece);
      std::fill_n(own, 2, 0.0F);
      kernels::include_extremes(call.at(0) + pieces.start(piece), pieces.size(piece), own[0], own[1]);
    });
    float lowest = 0;
    float highest = 0;
    kernels::include_extremes(extremes.data, 2 * pieces.count(), lowest, highest);
    const float scale = *call.at(1) = (lowest == highest ? 1 : highest - lowest) / 255;
    const auto zero_point = *call.at<std::uint8_t>(2) =
        static_cast<std::uint8_t>(std::nearbyint(std::fmin(std::fmax(-lowest / scale, 0.0F), 255.0F)));
    call.threads().run(pieces.count(), [&](Index piece, int) {
      kernels::quantize_rows({call.at(0) + pieces.start(piece)}, {ByteGrid::Kind::kUnsigned, scale, zero_point},
                             {call.at<std::uint8_t>(3) + pieces.start(piece)}, 1, pieces.size(piece));
    });
  };
  plan.emit("range + quantise", {.tasks = pieces.count(), .shared_floats = 2 * pieces.count()},
            {input, output(1, DType::kFloat32, {}, {}), output(2, DType::kUInt8, {}, {}),
             output(0, DType::kUInt8, input.shape(), order)},
            kernel);
  return true;
}

bool bind_table(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto look_up = fused::read<ByteTable>(binding.node());
  const AxisOrder order = binding.input(look_up.x).layout.memory_order();
  const RowsView input = binding.input_rows(look_up.x, order, order.empty() ? 0 : 1);
  const RowsView output = binding.new_output_rows(0, order);
  const Index length = order.empty() ? 1 : input.shape()[order.back()];
  emit_by_rows(binding.plan(), "table", input.layout.size() / length, static_cast<double>(length) / 2, {},
               {input, binding.plan().row_major(binding.input(look_up.table)), output},
               [=, in = input.pitch, out = output.pitch](const StepCall& call, Index first, Index count, int) {
                 kernels::look_up_bytes(call.at<std::uint8_t>(1), {call.at<std::uint8_t>(0) + first * in, in},
                                        {call.at<std::uint8_t>(2) + first * out, out}, count, length);
               });
  tile_by_rows(binding.plan(), input.layout.size() / length, {input.pitch, length}, {output.pitch, length});
  return true;
}

void emit_global_average(PlanBuilder& plan, const ByteGrid& grid, const RowsView& input, const RowsView& output) {
  constexpr Index kBand = 64;
  const Index channels = input.shape()[1];
  const Index pixels = element_count(std::span(input.shape()).subspan(2));
  const Index bands = ceil_div(channels, kBand);
  emit_by_rows(
      plan, "integer global average", input.shape()[0] * bands, 4 * static_cast<double>(pixels), {}, {input, output},
      [=, in = input.pitch, out = output.pitch](const StepCall& call, Index first, Index count, int) {
        for (Index i = first; i < first + count; ++i) {
          const Index sample = i / bands;
          const Index channel = i % bands * kBand;
          kernels::mean_of_byte_columns({call.at<std::uint8_t>(0) + sample * pixels * in + channel, in}, grid, pixels,
                                        std::min(kBand, channels - channel), call.at(1) + sample * out + channel);
        }
      });
}

bool bind_byte_average(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto average = fused::read<ByteAverage>(binding.node());
  const AxisOrder order = channels_last_order(binding.output_info(0).rank());
  const RowsView input = binding.input_rows(average.x, order);
  const RowsView output = binding.new_output_rows(0, order);
  if (average.is_global()) {
    emit_global_average(binding.plan(), average.grid, input, output);
    return true;
  }
  const Window window = fixed_window(WindowKind::kPool, average.pool_attributes(), input.shape());
  const kernels::ImageSweep sweep = sweep_of(input.shape()[0], window);
  const kernels::ByteWindow kernel(binding.plan().threads(), sweep, input.shape()[1]);
  binding.plan().emit(
      "integer average pool", kernel.demand(), {input, output},
      [=, in = input.pitch, out = output.pitch](const StepCall& call) {
        kernel.average_pool(
            call.workspace(), {call.at<void>(0), in, average.grid}, average.counts_padding,
            {.scale = &average.grid.scale, .has_one_scale = true, .result = {call.at<void>(1), out, average.result}});
      });
  tile_by_window_rows(binding.plan(), sweep, {input, output});
  return true;
}

}  // namespace

void add_byte_binders(BinderTable& table) {
  table["DynamicQuantizeLinear"] = bind_dynamic_quantization;
  table.of<ByteTable>() = bind_table;
  table.of<ByteAverage>() = bind_byte_average;
}

}  // namespace tindra::cpu
