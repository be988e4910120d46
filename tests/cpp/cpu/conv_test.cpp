#include <cmath>

#include "cpu/kernel_check.hpp"

namespace tindra::testing {
namespace {

class Convolution : public KernelTest {
 protected:
  // Any strides, dilations and padding, on an input that the window fits.
  Attributes add_random_window(Shape& input, Shape& weights, int axes, std::int64_t widest, bool dilate) {
    Ints strides;
    Ints dilations;
    Ints pads(2 * static_cast<std::size_t>(axes));
    for (int axis = 0; axis < axes; ++axis) {
      weights.push_back(between(1, widest));
      strides.push_back(one_of({1, 1, 2, 3}));
      dilations.push_back(dilate ? one_of({1, 1, 1, 2}) : 1);
      pads[axis] = between(0, weights.back() / 2);
      pads[axis + axes] = between(0, weights.back() / 2);
      input.push_back((weights.back() - 1) * dilations.back() + between(1, 36 / axes / axes));
    }
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  void check_random(std::string_view op, std::int64_t groups, std::int64_t in, std::int64_t out, std::int64_t widest) {
    GraphBuilder g;
    const auto axes = one_of<int>({1, 2, 2, 2, 3});
    Shape input = {between(1, 2), groups * in};
    Shape weights = op == "Conv" ? Shape{groups * out, in} : Shape{groups * in, out};
    Attributes attributes = add_random_window(input, weights, axes, axes == 3 ? 3 : widest, true);
    attributes.set("group", groups);
    if (op == "ConvTranspose") input.back() += 2;
    std::vector<ValueId> operands = {maybe() ? g.fixed_input(input) : channels_last_input(g, input),
                                     between(0, 5) == 0 ? g.fixed_input(weights) : g.weights(weights)};
    if (maybe()) operands.push_back(g.weights({groups * out}));
    if (op == "ConvTranspose") attributes.erase("pads");
    check(g, with_epilogue(g, g.op(op, operands, attributes)));
  }

  ValueId same_size(GraphBuilder& g, const Shape& input, std::int64_t out, std::int64_t kernel,
                    std::int64_t groups = 1) {
    const float bound = 3 / std::sqrt(static_cast<float>(input[1] * kernel * kernel));
    return g.op(
        "Conv",
        {g.fixed_input(input), g.weights({out, input[1] / groups, kernel, kernel}, -bound, bound), g.weights({out})},
        {{"pads", Ints(4, kernel / 2)}, {"group", groups}});
  }
};

TEST_F(Convolution, Direct) {
  for (int i = 0; i < 60; ++i) check_random("Conv", one_of({1, 1, 2, 3}), one_of({1, 3, 5, 16, 17}), awkward_size(), 5);
  EXPECT_TRUE(ran("direct"));
  EXPECT_TRUE(ran("grouped"));
}

TEST_F(Convolution, DepthwiseAndSmallGroups) {
  for (int i = 0; i < 50; ++i) check_random("Conv", awkward_size() + 1, 1, one_of({1, 1, 1, 2}), 7);
  for (const std::int64_t size : {2, 4, 8, 2, 4, 8}) check_random("Conv", between(2, 9), size, size, 3);
  EXPECT_TRUE(ran("depthwise"));
  EXPECT_TRUE(ran("small groups"));
}

// From dilations that leave long undilated phases to those whose outer taps see nothing but padding.
TEST_F(Convolution, Dilated) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    const std::int64_t channels = awkward_size() + 1;
    const std::int64_t groups = i % 2 == 0 ? 1 : channels;
    const std::int64_t kernel = one_of({2, 3, 5});
    const Ints dilations = {between(1, 9), between(2, 9)};
    const Ints reach = {dilations[0] * (kernel - 1), dilations[1] * (kernel - 1)};
    const Ints before = {between(0, reach[0]), between(0, reach[1])};
    const ValueId x = g.fixed_input({1, channels, between(1, 6), between(1, groups == 1 ? 9 : 40)});
    check(g, with_epilogue(
                 g, g.op("Conv", {x, g.weights({channels, channels / groups, kernel, kernel}), g.weights({channels})},
                         {{"group", groups},
                          {"dilations", dilations},
                          {"strides", Ints{1, one_of({1, 1, 2})}},
                          {"pads", Ints{before[0], before[1], reach[0] - before[0], reach[1] - before[1]}}})));
  }
}

TEST_F(Convolution, Transposed) {
  for (int i = 0; i < 40; ++i) check_random("ConvTranspose", one_of({1, 1, 2}), one_of({1, 5, 16}), between(1, 18), 4);
  for (const std::int64_t stride : {2, 3, 4}) {
    GraphBuilder g;
    check(g, g.op("ConvTranspose", {g.fixed_input({2, 9, 5, 6}), g.weights({9, 7, 2 * stride, stride}), g.weights({7})},
                  {{"strides", Ints{stride, stride}}, {"pads", Ints{1, 0, 2, 1}}, {"output_padding", Ints{1, 0}}}));
  }
  EXPECT_TRUE(ran("transposed"));
}

TEST_F(Convolution, WideKernelsWithFewOutputs) {
  for (const std::int64_t outputs : {1, 2, 3}) {
    GraphBuilder g;
    check(g, same_size(g, {1, 6, 11, 13 + outputs}, outputs, 9));
  }
  EXPECT_TRUE(ran("stride 1x"));
}

// From weights that stay in the cache to those too large to store transformed.
TEST_F(Convolution, Winograd) {
  struct Case {
    Shape input;
    std::int64_t outputs, kernel, groups;
  };
  for (const auto& [input, outputs, kernel, groups] : std::vector<Case>{{{1, 33, 29, 31}, 35, 3, 1},
                                                                        {{2, 64, 14, 9}, 81, 3, 1},
                                                                        {{1, 96, 21, 19}, 97, 3, 1},
                                                                        {{1, 150, 12, 11}, 141, 3, 1},
                                                                        {{1, 140, 30, 27}, 136, 3, 1},
                                                                        {{7, 130, 2, 6}, 70, 3, 1},
                                                                        {{1, 96, 15, 16}, 100, 3, 2},
                                                                        {{1, 40, 17, 18}, 49, 5, 1}}) {
    GraphBuilder g;
    check(g, with_epilogue(g, same_size(g, input, outputs, kernel, groups)), 3e-5);
  }
  for (const char* form : {"F(4,3)", "F(2,3)", "F(2,5)"}) EXPECT_TRUE(ran(form));
}

TEST_F(Convolution, NonFiniteValuesStayLocal) {
  for (const auto& [outputs, kernel] : {std::pair{48, 3}, std::pair{48, 5}, std::pair{1, 9}}) {
    GraphBuilder g;
    g.output(same_size(g, {1, 48, 20, 21}, outputs, kernel));
    NamedTensors inputs = g.random_inputs();
    inputs["x0"].mutable_data<float>()[5 * 21 + 6] = NAN;
    inputs["x0"].mutable_data<float>()[19 * 21 + 20] = INFINITY;
    check(g, inputs, 3e-5);
  }
  EXPECT_TRUE(ran("winograd"));
}

TEST_F(Convolution, WritesIntoAConcat) {
  GraphBuilder g;
  const Shape shape = {2, 40, 13, 12};
  const ValueId pooled = g.op("MaxPool", {g.fixed_input(shape)}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
  check(g,
        g.op("Concat", {same_size(g, shape, 5, 1), same_size(g, shape, 37, 3), same_size(g, shape, 40, 3, 40), pooled},
             {{"axis", 1}}),
        3e-5);
  EXPECT_FALSE(ran("concat"));
}

TEST_F(Convolution, Pooling) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    Shape input = {between(1, 2), awkward_size()};
    Shape kernel;
    Attributes attributes = add_random_window(input, kernel, one_of<int>({1, 2, 2, 3}), 3, i % 4 == 0);
    attributes.set("kernel_shape", kernel);
    attributes.set("ceil_mode", between(0, 1));
    if (i % 4 == 0) attributes.erase("pads");  // A dilated window could lie wholly in them.
    const bool averages = maybe();
    if (averages) attributes.set("count_include_pad", between(0, 1));
    check(g, g.op(averages ? "AveragePool" : "MaxPool", {g.fixed_input(input)}, attributes));
  }
  EXPECT_TRUE(ran("max pool"));
  EXPECT_TRUE(ran("average pool"));
}

}  // namespace
}  // namespace tindra::testing
