#include <cmath>

#include "cpu/kernel_check.hpp"
#include "tensor/shape.hpp"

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

// Runs of seven and of eight pixels, each cut short by the row's end, and channels enough to split between tasks.
TEST_F(Convolution, GroupsOfThreeTaps) {
  for (int i = 0; i < 48; ++i) {
    GraphBuilder g;
    const std::int64_t size = std::int64_t{2} << (i / 2 % 4);
    const std::int64_t stride = 1 + i % 2;
    const std::int64_t channels = size * one_of({2, 3, 9});
    const Ints pads = {between(0, 1), between(0, 2), between(0, 1), between(0, 2)};
    const Shape input = {between(1, 2), channels, 3, stride * one_of({3, 7, 8, 13, 16})};
    check(g, with_epilogue(
                 g, g.op("Conv", {g.fixed_input(input), g.weights({channels, size, 3, 3}), g.weights({channels})},
                         {{"group", channels / size}, {"pads", pads}, {"strides", Ints{1, stride}}})));
  }
  EXPECT_TRUE(ran("small groups"));
}

TEST_F(Convolution, WindowsSplitFewRowsByChannel) {
  GraphBuilder g;
  const Shape shape = {1, 712, 4, 7};
  g.output(g.op("MaxPool", {g.fixed_input(shape)}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}}));
  for (const std::int64_t size : {1, 4, 8}) g.output(same_size(g, shape, shape[1], 3, shape[1] / size));
  check(g, same_size(g, shape, shape[1], 5, shape[1]));
}

// From blocks of rows that span samples to few rows whose columns are split.
TEST_F(Convolution, ScalesItsInputOnTheWay) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    const std::int64_t channels = i % 8 == 0 ? 530 : awkward_size() + 1;
    const Shape shape = {between(1, 3), channels, between(1, 9), between(2, 9)};
    const ValueId x = maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
    const ValueId scale = maybe() ? g.weights({channels, 1, 1}) : g.fixed_input({shape[0], channels, 1, 1});
    ValueId value = maybe() ? g.op("Mul", {x, scale}) : g.op("Mul", {scale, x});
    if (maybe()) value = g.op("Add", {value, g.fixed_input({1, channels, 1, 1})});
    if (maybe()) value = g.op(maybe() ? "Relu" : "Sigmoid", {value});
    check(g, with_epilogue(g, g.op("Conv", {value, g.weights({i % 4 == 0 ? 140 : awkward_size(), channels, 1, 1})})));
  }
  for (const char* kernel : {"mul + conv", "mul + add + conv", "mul + add + relu + conv", "mul + sigmoid + conv"})
    EXPECT_TRUE(ran(kernel));
}

// Padding would be scaled too, and the others are no value for each channel.
TEST_F(Convolution, LeavesOtherScalingsApart) {
  const Shape shape = {2, 5, 5, 5};
  const auto check_with = [&](const Shape& scale, const Shape& shift, const Attributes& attributes) {
    GraphBuilder g;
    const ValueId scaled = g.op("Mul", {g.fixed_input(shape), g.fixed_input(scale)});
    const ValueId value = g.op("Relu", {g.op("Add", {scaled, g.fixed_input(shift)})});
    check(g, g.op("Conv", {value, g.weights({7, 5, 1, 1})}, attributes));
  };
  check_with({5, 1, 1}, {5, 1, 1}, {{"pads", Ints(4, 1)}});
  check_with({5, 1, 1}, {5, 1, 1}, {{"strides", Ints(2, 2)}});
  check_with({5}, {5, 1, 1}, {});
  check_with({5, 1, 1}, {5, 1}, {});
  check_with({5, 1, 1}, {2, 5, 1, 1}, {});
  EXPECT_FALSE(ran("relu + conv"));
}

// Rows from shorter than the window to longer than a stretch, and channels that end within a vector.
TEST_F(Convolution, DepthwiseThreeByThree) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    const std::int64_t channels = one_of({8, 16, 19, 37});
    const Ints pads = {between(0, 1), between(0, 1), between(0, 2), between(0, 3)};
    const Shape input = {1, channels, between(3, 5),
                         std::max<std::int64_t>(3 - pads[1] - pads[3], one_of({1, 2, 3, 15, 32}))};
    check(g,
          with_epilogue(g, g.op("Conv", {g.fixed_input(input), g.weights({channels, 1, 3, 3}), g.weights({channels})},
                                {{"group", channels}, {"pads", pads}, {"strides", Ints(2, 1 + i % 2)}})));
  }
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

// Deep enough that leaving out the padding pays.
TEST_F(Convolution, WideDilationsGoByRegions) {
  for (int i = 0; i < 24; ++i) {
    GraphBuilder g;
    const std::int64_t groups = between(1, 2);
    const std::int64_t dilation = one_of({5, 7, 12});
    const ValueId x = g.fixed_input({between(1, 2), 140, between(1, 8), between(6, 11)});
    const ValueId conv = g.op("Conv", {x, g.weights({134, 140 / groups, 3, 3}, -0.1F, 0.1F), g.weights({134})},
                              {{"group", groups},
                               {"dilations", Ints(2, dilation)},
                               {"strides", Ints{1, between(1, 2)}},
                               {"pads", Ints{dilation, dilation, dilation, dilation - between(0, 1)}}});
    const ValueId result = with_epilogue(g, conv);
    check(g, maybe() ? result : g.op("Concat", {result, g.op("Neg", {result})}, {{"axis", 1}}));
  }
  EXPECT_TRUE(ran("by regions + residual"));
  EXPECT_TRUE(ran("join regions"));
}

// Written out, the padding would take hundreds of gigabytes. Some windows see nothing else.
TEST_F(Convolution, VastDilations) {
  for (const std::int64_t beyond : {0, 11}) {
    constexpr std::int64_t kDilation = 100000;
    GraphBuilder g;
    check(g, with_epilogue(g, g.op("Conv", {g.fixed_input({1, 4, 8, 8}), g.weights({19, 4, 3, 3}), g.weights({19})},
                                   {{"dilations", Ints(2, kDilation)},
                                    {"pads", Ints{kDilation, kDilation + beyond, kDilation + beyond, kDilation}}})));
  }
}

TEST_F(Convolution, ReadsAReversedSignalWhereItLies) {
  GraphBuilder g;
  const ValueId reversed =
      g.op("Slice", {g.fixed_input({1, 1, 20}), g.ints({-1}), g.ints({-99}), g.ints({2}), g.ints({-1})});
  check(g, g.op("Conv", {reversed, g.weights({1, 1, 3})}));
  EXPECT_FALSE(ran("copy"));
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
                                                                        {{2, 30, 73, 66}, 32, 3, 1},
                                                                        {{2, 64, 14, 9}, 81, 3, 1},
                                                                        {{1, 96, 21, 19}, 97, 3, 1},
                                                                        {{1, 150, 12, 11}, 141, 3, 1},
                                                                        {{1, 140, 30, 27}, 136, 3, 1},
                                                                        {{7, 130, 2, 6}, 70, 3, 1},
                                                                        {{1, 530, 8, 8}, 32, 3, 1},
                                                                        {{1, 96, 15, 16}, 100, 3, 2},
                                                                        {{1, 130, 9, 10}, 131, 5, 1}}) {
    GraphBuilder g;
    check(g, with_epilogue(g, same_size(g, input, outputs, kernel, groups)), 3e-5);
  }
  for (const char* form : {"F(6,3)", "F(4,3)", "F(2,3)", "F(2,5)"}) EXPECT_TRUE(ran(form));
}

// Dilations, a third axis and many groups, with stored and fresh weights, and now and then a value that is not finite.
TEST_F(Convolution, WinogradBeyondPlainImages) {
  struct Case {
    Shape input, weights;
    Ints dilations;
    std::string kernel;
  };
  const std::vector<Case> cases = {{{2, 49, 21, 22}, {50, 49, 3, 3}, {2, 2}, "3x3 winograd"},
                                   {{1, 150, 22, 20}, {141, 150, 3, 3}, {3, 3}, "3x3 winograd"},
                                   {{1, 64, 19, 20}, {48, 64, 5, 5}, {2, 2}, "5x5 winograd"},
                                   {{2, 35, 3, 11, 12}, {49, 35, 3, 3, 3}, {1, 1, 1}, "3x3x3 winograd"},
                                   {{1, 90, 5, 8, 9}, {81, 90, 3, 3, 3}, {2, 1, 1}, "3x3x3 winograd"},
                                   {{2, 48, 3, 11, 12}, {48, 48, 1, 3, 3}, {1, 1, 1}, "1x3x3 winograd"},
                                   {{1, 70, 18, 4, 5}, {96, 70, 3, 1, 1}, {1, 1, 1}, "3x1x1 column winograd"},
                                   {{1, 200, 15, 16}, {240, 40, 3, 3}, {1, 1}, "3x3 winograd"},
                                   {{1, 480, 12, 12}, {480, 80, 3, 3}, {1, 1}, "3x3 winograd"}};
  for (const auto& [input, weights, dilations, kernel] : cases) {
    forget_kernels();
    for (int i = 0; i < 2; ++i) {
      Ints pads;
      for (std::size_t side = 0; side < 2 * dilations.size(); ++side) {
        const std::int64_t usual = weights[2 + side % dilations.size()] / 2 * dilations[side % dilations.size()];
        pads.push_back(between(usual * i, usual + 1 - i) * std::min<std::int64_t>(usual, 1));
      }
      GraphBuilder g;
      const float bound = 3 / std::sqrt(static_cast<float>(element_count(weights)) / static_cast<float>(weights[0]));
      const ValueId conv =
          g.op("Conv", {g.fixed_input(input), g.weights(weights, -bound, bound), g.weights({weights[0]})},
               {{"dilations", dilations}, {"pads", pads}, {"group", input[1] / weights[1]}});
      g.output(i == 1 ? conv : with_epilogue(g, conv));
      NamedTensors inputs = g.random_inputs();
      if (i == 1) inputs["x0"].mutable_data<float>()[between(0, element_count(input) - 1)] = maybe() ? NAN : INFINITY;
      check(g, inputs, 3e-5);
    }
    EXPECT_TRUE(ran(kernel));
  }
}

// Stems, kernels of one row or column, and long dilated ones, each with some padding left off.
TEST_F(Convolution, WinogradAlongOneAxis) {
  struct Case {
    Shape input, weights;
    Ints strides, dilations;
  };
  const std::vector<Case> cases = {{{2, 3, 29, 61}, {35, 3, 7, 7}, {2, 2}, {1, 1}},
                                   {{1, 3, 43, 99}, {48, 3, 11, 11}, {4, 4}, {1, 1}},
                                   {{1, 5, 15, 36}, {41, 5, 9, 9}, {1, 1}, {1, 1}},
                                   {{1, 37, 7, 20}, {81, 37, 1, 7}, {1, 1}, {1, 1}},
                                   {{2, 40, 20, 9}, {64, 40, 7, 1}, {1, 1}, {1, 1}},
                                   {{1, 48, 9, 44}, {96, 24, 2, 6}, {1, 1}, {1, 1}},
                                   {{2, 64, 190}, {65, 64, 3}, {1}, {3}},
                                   {{1, 33, 301}, {80, 33, 11}, {1}, {5}},
                                   {{1, 96, 141}, {96, 96, 2}, {1}, {1}},
                                   {{1, 24, 480}, {96, 24, 15}, {3}, {1}}};
  for (int i = 0; i < 3 * std::ssize(cases); ++i) {
    auto [input, weights, strides, dilations] = cases[i / 3];
    input.back() += between(0, 7);
    Ints pads;
    for (std::size_t side = 0; side < 2 * strides.size(); ++side) {
      const std::size_t axis = side % strides.size();
      pads.push_back(between(0, weights[2 + axis] * dilations[axis] - dilations[axis]));
    }
    GraphBuilder g;
    const float bound = 3 / std::sqrt(static_cast<float>(element_count(weights)) / static_cast<float>(weights[0]));
    const ValueId conv =
        g.op("Conv", {g.fixed_input(input), g.weights(weights, -bound, bound), g.weights({weights[0]})},
             {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"group", input[1] / weights[1]}});
    g.output(i % 3 == 0 ? conv : with_epilogue(g, conv));
    NamedTensors inputs = g.random_inputs();
    if (i % 3 == 0) inputs["x0"].mutable_data<float>()[between(0, element_count(input) - 1)] = maybe() ? NAN : INFINITY;
    check(g, inputs, 3e-5);
  }
  for (const char* method : {"7x7 stride 2x2 row", "11x11 stride 4x4 row", "1x7 row", "7x1 column", "conv 11 row",
                             "F(4,5)", "F(5,4)", "F(6,3)", "F(7,2)"}) {
    EXPECT_TRUE(ran(method));
  }
}

// Six taps make two parts of three with either stride, but not the same two.
TEST_F(Convolution, WeightsSharedBetweenStrides) {
  GraphBuilder g;
  const ValueId x = g.fixed_input({1, 64, 600});
  const ValueId weights = g.weights({96, 64, 6}, -0.1F, 0.1F);
  g.output(g.op("Conv", {x, weights}));
  check(g, g.op("Conv", {x, weights}, {{"strides", Ints{2}}}), 3e-5);
  EXPECT_TRUE(ran("conv 6 row winograd F(6,3)"));
  EXPECT_TRUE(ran("conv 6 stride 2 row winograd F(6,3)"));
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

// Rows from one window to longer than a stretch. A NaN must win wherever in a window it lies.
TEST_F(Convolution, PoolingThreeByThree) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    const Shape shape = {1, one_of({16, 19, 37}), between(3, 5), one_of({3, 4, 15, 33})};
    Attributes attributes = {{"kernel_shape", Ints{3, 3}},
                             {"strides", Ints(2, 1 + i % 2)},
                             {"pads", Ints{between(0, 1), between(0, 2), between(0, 1), between(0, 2)}},
                             {"ceil_mode", between(0, 1)}};
    const bool averages = maybe();
    if (averages) attributes.set("count_include_pad", between(0, 1));
    g.output(g.op(averages ? "AveragePool" : "MaxPool", {g.fixed_input(shape)}, attributes));
    NamedTensors inputs = g.random_inputs();
    for (int j = 0; j < 9; ++j) inputs["x0"].mutable_data<float>()[between(0, element_count(shape) - 1)] = NAN;
    check(g, inputs);
  }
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
