#include "kernels/dense_conv.hpp"

#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {

double DenseConv::direct_cycles() const {
  return static_cast<double>(sweep.output_pixels()) * static_cast<double>(packed().size()) /
         static_cast<double>(tile_shape().lanes);
}

DenseConvOperands DenseConv::of_group(const DenseConvOperands& all, Index group, Index stored_floats) const {
  return {all.input.from(0, group * in_channels), all.packed + group * packed().size(),
          all.stored + group * stored_floats, all.output.from(0, group * out_channels),
          all.epilogue.from(0, group * out_channels)};
}

ImageSweep flattened(ImageSweep sweep) {
  if (sweep.depth.is_pointwise()) return {sweep.batch * sweep.depth.input, {}, sweep.height, sweep.width};
  if (!sweep.height.is_pointwise() || !sweep.width.is_pointwise()) return sweep;
  const Index pixels = sweep.height.input * sweep.width.input;
  return {sweep.batch, {}, sweep.depth, {pixels, pixels}};
}

void convolve_pixel(const DenseConv& conv, const DenseConvOperands& operands, Index plane, Index y, Index x,
                    Index panel) {
  const Sweep& depth = conv.sweep.depth;
  const Sweep& height = conv.sweep.height;
  const Sweep& width = conv.sweep.width;
  const PackedShape packed = conv.packed();
  const Index column = packed.first_column(panel);
  const Index pixel = (plane * height.output + y) * width.output + x;
  const Epilogue finish = operands.epilogue.from(pixel, column);
  // Products of no depth start from the bias and, at the end, apply the rest of the epilogue.
  PanelProduct product{.rows = 1,
                       .columns = packed.columns(panel),
                       .a = operands.input,
                       .panel = operands.packed,
                       .c = operands.output.from(pixel, column),
                       .epilogue = {.bias = finish.bias}};
  multiply_panel(product);
  product.accumulate = true;
  product.depth = conv.in_channels;
  const auto [first_row, end_row] = height.taps_inside(y);
  const auto [first_column, end_column] = width.taps_inside(x);
  const Index z = plane % depth.output;
  const auto [first_layer, end_layer] = depth.taps_inside(z);
  for (Index layer = first_layer; layer < end_layer; ++layer) {
    const Index source = plane / depth.output * depth.input + depth.source(z, layer);
    for (Index i = first_row; i < end_row; ++i) {
      for (Index j = first_column; j < end_column; ++j) {
        const Index tap = (layer * height.kernel + i) * width.kernel + j;
        product.a =
            operands.input.from((source * height.input + height.source(y, i)) * width.input + width.source(x, j));
        product.panel = operands.packed + packed.offset(panel) + tap * product.depth * packed.width(panel);
        multiply_panel(product);
      }
    }
  }
  product.depth = 0;
  product.epilogue = finish;
  multiply_panel(product);
}

}  // namespace tindra::kernels
