#pragma once

#include "backends/plan_builder.hpp"
#include "kernels/conv/window.hpp"
#include "kernels/rows/loop_nest.hpp"

// Each of these says, for one family of kernels, how the step that was emitted last can run by tile. Unless it says
// otherwise, the step's input is its first operand.

namespace tindra::cpu {

// Each line reads a row of the input, and writes one of the result.
struct RowLayout {
  Index pitch;
  Index length;
};
void tile_by_rows(PlanBuilder& plan, Index rows, RowLayout input, RowLayout result);

// The channels-last images of a convolution or a pool, and which operand the residual is.
struct Images {
  const RowsView& input;
  const RowsView& result;
  Index residual_pitch = 0;  // 0 if there is none.
  std::size_t residual_operand = 0;
};

// The two reaches are in pixels.
void tile_by_pixels(PlanBuilder& plan, Index lines, const Images& images, kernels::Reach inputs,
                    const kernels::Reach& results);

// Each line is a row of the result.
void tile_by_window_rows(PlanBuilder& plan, const kernels::ImageSweep& sweep, const Images& images);

// For a kernel that has lines(), inputs_of() and outputs_of().
template <class Kernel>
void tile_by_kernel(PlanBuilder& plan, const Kernel& kernel, const Images& images) {
  tile_by_pixels(
      plan, kernel.lines(), images, [kernel](Range lines) { return kernel.inputs_of(lines); },
      [kernel](Range lines) { return kernel.outputs_of(lines); });
}

// Each line is a row of a matrix product.
struct ProductRows {
  Index rows;
  Walk walk;
  Range around;  // What a row of the first factor takes in.
  RowLayout result;
  Index residual_pitch;
  std::size_t residual_operand;
};
void tile_by_product_rows(PlanBuilder& plan, ProductRows product);

// For an elementwise step, whose operands are the nest's inputs and then its output.
void tile_by_loops(PlanBuilder& plan, const kernels::LoopNest& nest, const kernels::BlockSchedule& schedule);

}  // namespace tindra::cpu
