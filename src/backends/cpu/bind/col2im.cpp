// Col2Im is the second half of a transposed convolution.

#include "backends/cpu/bind/binders.hpp"
#include "kernels/conv/spread.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/transpose.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

// Where windows are a pixel apart, each tap's part of the input is a whole picture, to be added with a shift.
void add_shifted_taps(const kernels::ImageSweep& sweep, const float* in, float* plane) {
  const kernels::Sweep& down = sweep.height;
  const kernels::Sweep& across = sweep.width;
  kernels::fill(0, plane, sweep.input_pixels());
  for (Index tap = 0; tap < sweep.taps(); ++tap, in += sweep.output_pixels()) {
    const Index y = down.source(0, tap / across.kernel);
    const Index x = across.source(0, tap % across.kernel);
    const Index top = std::max<Index>(-y, 0);
    const Index left = std::max<Index>(-x, 0);
    const Index rows = std::min(down.output, down.input - y) - top;
    const Index columns = std::min(across.output, across.input - x) - left;
    if (rows <= 0 || columns <= 0) continue;
    const kernels::Rows sums = kernels::Rows{plane, across.input}.from(y + top, x + left);
    kernels::apply_binary(kernels::BinaryOp::kAdd, sums, kernels::ConstRows{in, across.output}.from(top, left), sums,
                          rows, columns);
  }
}

bool bind_col2im(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const Tensor& block = binding.input_info(2).constant;
  if (!is_simple_float_node(binding) || !block) return false;
  const Shape shape = binding.output_shape();
  const Window window = fixed_window(WindowKind::kConv, binding.attributes(), shape, to_int64s(block));
  if ((window.size() == 1 || window.size() == 2) && window.front().stride == 1 && window.back().stride == 1 &&
      binding.input(0).layout.is_row_major()) {
    const kernels::ImageSweep sweep = sweep_of(1, window);
    const Index terms = sweep.taps() * sweep.output_pixels();
    emit_by_rows(binding.plan(), "add shifted taps", shape[0] * shape[1], static_cast<double>(terms) / 4,
                 {.flops = static_cast<double>(shape[0] * shape[1] * terms)},
                 {binding.input(0), binding.new_output(0, row_major_order(static_cast<int>(shape.size())))},
                 [sweep, terms](const StepCall& call, Index first, Index count, int) {
                   for (Index plane = first; plane < first + count; ++plane)
                     add_shifted_taps(sweep, call.at(0) + plane * terms, call.at(1) + plane * sweep.input_pixels());
                 });
    return true;
  }
  std::vector<kernels::Sweep> axes;
  for (const WindowAxis& axis : window)
    axes.push_back({axis.output, axis.input, axis.kernel, axis.stride, axis.dilation, axis.pad_begin});
  const View by_tap = binding.input(0).reshaped(
      {shape[0], shape[1], window_size(window, &WindowAxis::kernel), window_size(window, &WindowAxis::output)});
  const View shares = binding.plan().rows(by_tap, {0, 3, 2, 1}, by_tap.rank());
  const RowsView output = binding.new_output_rows(0, channels_last_order(static_cast<int>(shape.size())));
  const kernels::Spread spread(shape[0], axes, 1, shape[1]);
  binding.plan().emit("collect taps", spread.demand(), {shares, output},
                      [spread, pitch = output.pitch](const StepCall& call) {
                        spread.run(call.workspace(), call.at(0), call.rows(1, pitch), {});
                      });
  return true;
}

}  // namespace

void add_col2im_binders(BinderTable& table) { table["Col2Im"] = bind_col2im; }

}  // namespace tindra::cpu
