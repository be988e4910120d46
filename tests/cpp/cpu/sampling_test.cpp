#include <cmath>

#include "cpu/kernel_check.hpp"
#include "tensor/shape.hpp"

namespace tindra::testing {
namespace {

class Sampling : public KernelTest {
 protected:
  ValueId image(GraphBuilder& g, const Shape& shape) {
    return maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
  }
};

// From a few points of a large image, which is read as it lies, to more points than pixels.
TEST_F(Sampling, Grids) {
  for (int i = 0; i < 54; ++i) {
    GraphBuilder g;
    const std::int64_t batch = between(1, 2);
    const ValueId x = image(g, {batch, awkward_size(), one_of({1, 4, 19}), one_of({1, 5, 23})});
    Tensor grid = random_floats(random_, {batch, between(1, 9), between(2, 9), 2}, -1.6F, 1.6F);
    if (i % 5 == 0) grid.mutable_data<float>()[between(0, 3)] = one_of<float>({NAN, INFINITY, 1e30F});
    check(g, g.op("GridSample", {x, g.constant(grid)},
                  {{"mode", std::string(std::array{"linear", "nearest", "cubic"}[i % 3])},
                   {"padding_mode", std::string(std::array{"zeros", "border", "reflection"}[i / 3 % 3])},
                   {"align_corners", between(0, 1)}}));
  }
  EXPECT_TRUE(ran("grid sample"));
}

// Regions that are empty, inside out, or reach past the image, and bins of more pixels than one pass adds up.
TEST_F(Sampling, Regions) {
  for (int i = 0; i < 30; ++i) {
    GraphBuilder g;
    const std::int64_t regions = between(1, 5);
    const ValueId x = image(g, {2, awkward_size(), between(1, 20), between(1, 20)});
    check(g, g.op("RoiAlign", {x, g.weights({regions, 4}, -8, 40), g.fixed_input({regions}, DType::kInt64)},
                  {{"output_height", between(1, 3)},
                   {"output_width", between(1, 4)},
                   {"sampling_ratio", one_of({0, 0, 2, 5})},
                   {"spatial_scale", 0.5F},
                   {"mode", std::string(i % 2 == 0 ? "avg" : "max")},
                   {"coordinate_transformation_mode", one_of<std::string>({"half_pixel", "output_half_pixel"})}}));
  }
  EXPECT_TRUE(ran("roi align"));
}

TEST_F(Sampling, DeformableConvolution) {
  for (int i = 0; i < 30; ++i) {
    GraphBuilder g;
    const std::int64_t offset_groups = between(1, 3);
    const Shape input = {between(1, 2), offset_groups * one_of({1, 3, 8, 17}), between(3, 9), between(3, 9)};
    const Shape weights = {awkward_size(), input[1], between(1, 3), between(1, 3)};
    const std::int64_t stride = between(1, 2);
    const std::int64_t maps = offset_groups * weights[2] * weights[3];
    const std::int64_t height = (input[2] + 2 - weights[2]) / stride + 1;
    const std::int64_t width = input[3] + 2 - 2 * (weights[3] - 1);
    check(g, g.op("DeformConv",
                  {image(g, input), g.weights(weights), g.weights({input[0], 2 * maps, height, width}, -3, 3),
                   maybe() ? g.weights({weights[0]}) : ValueId::kNone,
                   maybe() ? g.fixed_input({input[0], maps, height, width}) : ValueId::kNone},
                  {{"offset_group", offset_groups},
                   {"pads", Ints(4, 1)},
                   {"strides", Ints{stride, 1}},
                   {"dilations", Ints{1, 2}}}));
  }
  EXPECT_TRUE(ran("deformable conv"));
}

TEST_F(Sampling, ColumnsBackToAnImage) {
  for (int i = 0; i < 20; ++i) {
    GraphBuilder g;
    const Ints size = {between(3, 9), between(5, 12)};
    const Ints block = {between(1, 3), between(1, 3)};
    const std::int64_t stride = between(1, 3);
    const std::int64_t blocks = ((size[0] + 1 - block[0]) / stride + 1) * (size[1] + 2 - 2 * (block[1] - 1));
    const ValueId columns = g.fixed_input({between(1, 2), awkward_size() * element_count(block), blocks});
    check(g, g.op("Col2Im", {columns, g.ints(size), g.ints(block)},
                  {{"pads", Ints{1, 0, 0, 2}}, {"strides", Ints{stride, 1}}, {"dilations", Ints{1, 2}}}));
  }
  EXPECT_TRUE(ran("collect taps") && ran("add shifted taps"));
}

TEST_F(Sampling, CausalConvolutionWithState) {
  for (int i = 0; i < 20; ++i) {
    GraphBuilder g(27);
    const Shape shape = {between(1, 2), awkward_size(), awkward_size()};
    const std::int64_t taps = between(1, 5);
    const std::vector<ValueId> operands = {g.fixed_input(shape), g.weights({shape[1], 1, taps}),
                                           maybe() ? g.weights({shape[1]}) : ValueId::kNone,
                                           maybe() ? g.fixed_input({shape[0], shape[1], taps - 1}) : ValueId::kNone};
    for (const ValueId output :
         g.op_with_outputs(2, "CausalConvWithState", operands, {{"activation", one_of<std::string>({"none", "silu"})}}))
      g.output(output);
    check(g, g.random_inputs());
  }
  EXPECT_TRUE(ran("causal conv"));
}

}  // namespace
}  // namespace tindra::testing
