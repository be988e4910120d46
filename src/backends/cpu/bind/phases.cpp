// What follows a convolution whose channels are phases: neighbouring output pixels.

#include <cmath>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/operators.hpp"
#include "kernels/simd/row_statistics.hpp"

namespace tindra::cpu {
namespace {

bool bind_interleave(NodeBinding& binding, SharedByPlans& /*shared*/) {
  PlanBuilder& plan = binding.plan();
  const auto [x, sizes, phases, skipped] = fused::read<Interleave>(binding.node());
  const View input = binding.input(x);
  const Shape output = binding.output_shape();
  const auto axes = static_cast<int>(phases.size());

  // From [batch, phases..., channels, positions...] to [batch, channels, (position, phase)...].
  Shape split = input.shape();
  split[1] = output[1];
  Shape whole = split;
  split.insert(split.begin() + 1, phases.begin(), phases.end());
  AxisOrder permutation = {0, axes + 1};
  for (int i = 0; i < axes; ++i) {
    permutation.insert(permutation.end(), {axes + 2 + i, 1 + i});
    whole[2 + i] *= phases[i];
  }
  View view = plan.transposed(input.reshaped(split), permutation).reshaped(whole);
  for (int i = 0; i < axes; ++i) {
    // Left to itself, a cut between the phases of a position would copy to planes.
    if (!view.layout.sliced(2 + i, skipped[i], output[2 + i])) view = plan.copy(view, channels_last_order(view.rank()));
    view = plan.sliced(view, 2 + i, skipped[i], output[2 + i]);
  }
  binding.set_output(0, view);
  return true;
}

// Computes an output of a widened convolution from the taps that the original has.
struct OriginalConv {
  Window window;  // The widened one.
  Shape weights;  // The original's.
  Index input_pitch;

  void mend_pixel(const StepCall& call, Index pixel, float* out, Index columns) const {
    const Index positions = window_size(window, &WindowAxis::output);
    const float* image = call.at(0) + pixel / positions * window_size(window, &WindowAxis::input) * input_pitch;
    const Ints sources = window_sources(window, pixel % positions, 1);
    const Index taps = element_count(std::span(weights).subspan(2));
    for (Index column = 0; column < columns; ++column) {
      if (std::isfinite(out[column])) continue;
      const Index channel = column % weights[0];
      float sum = call.at(2) != nullptr ? call.at(2)[channel] : 0;
      for (Index tap = 0; tap < taps && !std::isnan(sum); ++tap) {
        const Index source =
            sources[tap / weights.back() * window.back().kernel + tap % weights.back() + column / weights[0]];
        const float* factors = call.at(1) + channel * weights[1] * taps + tap;
        for (Index c = 0; source >= 0 && c < weights[1]; ++c)
          sum += image[source * input_pitch + c] * factors[c * taps];
      }
      out[column] = sum;
    }
  }
};

// Widening adds taps of weight zero, through which an infinity or a NaN reaches pixels that it should not.
bool bind_mend(NodeBinding& binding, SharedByPlans& /*shared*/) {
  PlanBuilder& plan = binding.plan();
  const auto mend = fused::read<MendWidened>(binding.node());
  const int rank = binding.input_info(mend.x).rank();
  const AxisOrder order = channels_last_order(rank);
  // In place, since the convolution's result has no other reader.
  View result = plan.rows(binding.input(mend.result), order, rank);
  if (plan.buffers[static_cast<std::size_t>(result.buffer)].kind != PlannedBuffer::Kind::kArena)
    result = plan.copy(result, order);
  const RowsView input = binding.input_rows(mend.x, order);
  const View weights = plan.row_major(binding.input(mend.weights));
  const Shape widened = to_constants(mend.widened(to_syms(weights.shape()))).value_or(Shape{});
  const OriginalConv original{mend.window.resolved(input.shape(), widened), weights.shape(), input.pitch};
  const Index columns = result.shape()[1];
  emit_by_rows(plan, "keep non-finite values local", result.layout.size() / columns, 2, {},
               {input, weights, plan.row_major(binding.input(mend.bias)), result},
               [original, columns](const StepCall& call, Index first, Index count, int) {
                 const kernels::Rows rows = call.rows(3, columns);
                 float sum = 0;
                 kernels::reduce_rows(kernels::Reduction::kSum, rows.from(first), 1, &sum, 1, count * columns);
                 if (std::isfinite(sum)) return;
                 for (Index pixel = first; pixel < first + count; ++pixel)
                   original.mend_pixel(call, pixel, rows.row(pixel), columns);
               });
  if (original.window.size() <= 3) {
    const kernels::ImageSweep sweep = sweep_of(input.shape()[0], original.window);
    tile_by_pixels(
        plan, sweep.output_pixels(), {input, {result, columns}},
        [sweep](Range pixels) { return sweep.inputs_of(pixels); }, [](Range pixels) { return pixels; });
  }
  // Even if it runs whole, this is what keeps it after the convolution where branches run side by side.
  plan.steps.back().tiles.accesses.push_back(
      {3, kernels::WalkReach::of_rows(result.layout.size() / columns, columns, columns)});
  binding.set_output(0, result);
  return true;
}

}  // namespace

void add_phase_binders(BinderTable& table) {
  table.of<Interleave>() = bind_interleave;
  table.of<MendWidened>() = bind_mend;
}

}  // namespace tindra::cpu
