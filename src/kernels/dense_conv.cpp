#include "kernels/dense_conv.hpp"

#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {

double DenseConv::direct_cycles() const {
  return static_cast<double>(sweep.output_pixels()) * static_cast<double>(packed().size()) /
         static_cast<double>(tile_shape().lanes);
}

void convolve_pixel(const DenseConv& conv, const DenseConvOperands& operands, Index image, Index y, Index x,
                    Index panel) {
  const Sweep& height = conv.sweep.height;
  const Sweep& width = conv.sweep.width;
  const PackedShape packed = conv.packed();
  const Index column = packed.first_column(panel);
  const Index pixel = (image * height.output + y) * width.output + x;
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
  for (Index i = first_row; i < end_row; ++i) {
    for (Index j = first_column; j < end_column; ++j) {
      product.a = operands.input.from((image * height.input + height.source(y, i)) * width.input + width.source(x, j));
      product.panel =
          operands.packed + packed.offset(panel) + (i * width.kernel + j) * product.depth * packed.width(panel);
      multiply_panel(product);
    }
  }
  product.depth = 0;
  product.epilogue = finish;
  multiply_panel(product);
}

}  // namespace tindra::kernels
