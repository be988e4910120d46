#include "backends/cpu/bind/tiles.hpp"

namespace tindra::cpu {

using kernels::WalkReach;

void tile_by_rows(PlanBuilder& plan, Index rows, RowLayout input, RowLayout result) {
  plan.allow_tiles(rows, {{0, WalkReach::of_rows(rows, input.pitch, input.length)}},
                   WalkReach::of_rows(rows, result.pitch, result.length));
}

void tile_by_pixels(PlanBuilder& plan, Index lines, const Images& images, kernels::Reach inputs,
                    const kernels::Reach& results) {
  if (images.input.pitch < 0 || images.residual_pitch < 0) return;
  const Index channels = images.result.shape()[1];
  std::vector<Tiles::Access> read = {{0, in_elements(std::move(inputs), images.input.pitch, images.input.shape()[1])}};
  if (images.residual_pitch != 0)
    read.push_back({images.residual_operand, in_elements(results, images.residual_pitch, channels)});
  plan.allow_tiles(lines, std::move(read), in_elements(results, images.result.pitch, channels));
}

void tile_by_window_rows(PlanBuilder& plan, const kernels::ImageSweep& sweep, const Images& images) {
  const auto pixels = [width = sweep.width.output](Range rows) { return rows.times(width); };
  tile_by_pixels(plan, sweep.output_rows(), images, [=](Range rows) { return sweep.inputs_of(pixels(rows)); }, pixels);
}

void tile_by_product_rows(PlanBuilder& plan, ProductRows product) {
  std::vector<Tiles::Access> read = {{0, WalkReach(std::move(product.walk), product.around)}};
  if (product.residual_pitch != 0) {
    read.push_back(
        {product.residual_operand, WalkReach::of_rows(product.rows, product.residual_pitch, product.result.length)});
  }
  plan.allow_tiles(product.rows, std::move(read),
                   WalkReach::of_rows(product.rows, product.result.pitch, product.result.length));
}

void tile_by_loops(PlanBuilder& plan, const kernels::LoopNest& nest, const kernels::BlockSchedule& schedule) {
  std::vector<Tiles::Access> read;
  read.reserve(nest.strides.size());
  for (std::size_t input = 0; input + 1 < nest.strides.size(); ++input)
    read.push_back({input, schedule.reach(nest, input + 1)});
  plan.allow_tiles(schedule.lines(), std::move(read), schedule.reach(nest, 0));
}

}  // namespace tindra::cpu
