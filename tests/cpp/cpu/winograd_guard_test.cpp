#include <bit>
#include <cmath>
#include <functional>

#include "cpu/kernel_check.hpp"
#include "tensor/shape.hpp"

namespace tindra::testing {
namespace {

class WinogradGuard : public KernelTest {
 protected:
  struct Layer {
    Shape input, weights;
    std::int64_t stride, dilation;
    std::string kernel;
  };

  static Attributes window_of(const Layer& layer) {
    const std::size_t axes = layer.input.size() - 2;
    Ints pads;
    for (std::size_t side = 0; side < 2 * axes; ++side)
      pads.push_back(layer.weights[2 + side % axes] / 2 * layer.dilation);
    return {{"kernel_shape", Ints(layer.weights.begin() + 2, layer.weights.end())},
            {"strides", Ints(axes, layer.stride)},
            {"dilations", Ints(axes, layer.dilation)},
            {"pads", pads}};
  }

  static ValueId convolve(GraphBuilder& g, const Layer& layer, ValueId x, ValueId weights) {
    Attributes attributes = window_of(layer);
    attributes.set("group", layer.input[1] / layer.weights[1]);
    return g.op("Conv", {x, weights}, attributes);
  }

  // Each output over the largest input of its window, so that one tolerance is fair to all, and zero must be zero.
  static ValueId over_own_window(GraphBuilder& g, const Layer& layer, ValueId x, ValueId y) {
    const ValueId pixels = g.op("ReduceMax", {g.op("Abs", {x}), g.ints({1})});
    return g.op("Div", {y, g.op("Add", {g.op("MaxPool", {pixels}, window_of(layer)), g.scalar(1e-30F)})});
  }

  // Sets a run of pixels along the last axis in some neighbouring lines, in one channel or in all.
  void paint(Tensor& image, float value, bool every_channel) {
    const Shape& shape = image.shape();
    const std::int64_t width = shape.back();
    const std::int64_t lines = element_count(std::span(shape).subspan(2)) / width;
    const std::int64_t left = between(0, width / 2);
    const std::int64_t top = between(0, lines / 2);
    const std::int64_t channel = between(0, shape[1] - 1);
    for (std::int64_t line = 0; line < image.size() / width; ++line) {
      if (line % lines < top || line % lines > top + lines / 2) continue;
      if (every_channel || line / lines % shape[1] == channel)
        std::fill_n(image.mutable_data<float>() + line * width + left, width / 2, value);
    }
  }

  void check_with_weights(const Layer& layer, const std::function<float(std::int64_t, float)>& weight_at,
                          double tolerance) {
    Tensor weights = random_floats(random_, layer.weights);
    for (std::int64_t i = 0; i < weights.size(); ++i)
      weights.mutable_data<float>()[i] = weight_at(i, weights.data<float>()[i]);
    GraphBuilder g;
    g.output(convolve(g, layer, g.fixed_input(layer.input), g.constant(weights)));
    NamedTensors inputs = g.random_inputs();
    for (float& value : std::span(inputs["x0"].mutable_data<float>(), inputs["x0"].size())) value = std::round(value);
    forget_kernels();
    check(g, inputs, tolerance);
  }

  const Layer square_{{1, 48, 20, 21}, {48, 48, 3, 3}, 1, 1, "F(4,3)"};
};

TEST_F(WinogradGuard, AnOutputsErrorIsBoundedByItsOwnWindow) {
  const std::vector<Layer> layers = {square_,
                                     {{1, 32, 97, 94}, {32, 32, 3, 3}, 1, 1, "F(6,3)"},
                                     {{2, 150, 12, 11}, {141, 150, 3, 3}, 1, 1, "3x3 winograd"},
                                     {{7, 130, 2, 6}, {70, 130, 3, 3}, 1, 1, "F(2,3)"},
                                     {{1, 530, 8, 8}, {32, 530, 3, 3}, 1, 1, "3x3 winograd"},
                                     {{1, 64, 19, 20}, {48, 64, 5, 5}, 1, 2, "F(2,5)"},
                                     {{2, 35, 5, 11, 12}, {49, 35, 3, 3, 3}, 1, 1, "3x3x3 winograd"},
                                     {{1, 200, 15, 16}, {240, 40, 3, 3}, 1, 1, "3x3 winograd"},
                                     {{2, 3, 29, 61}, {35, 3, 7, 7}, 2, 1, "row winograd"},
                                     {{1, 3, 43, 99}, {48, 3, 11, 11}, 4, 1, "row winograd"},
                                     {{2, 40, 20, 9}, {64, 40, 7, 1}, 1, 1, "column winograd"},
                                     {{2, 64, 190}, {65, 64, 3}, 1, 3, "row winograd"},
                                     {{1, 48, 20, 60}, {2, 48, 9, 9}, 1, 1, "keep non-finite"}};
  for (const Layer& layer : layers) {
    forget_kernels();
    for (const float unusual : {0.0F, -9999.0F, 1e20F}) {
      GraphBuilder g;
      const ValueId x = g.fixed_input(layer.input);
      g.output(over_own_window(g, layer, x, convolve(g, layer, x, g.weights(layer.weights))));
      NamedTensors inputs = g.random_inputs();
      paint(inputs["x0"], unusual, unusual == 0 || maybe());
      check(g, inputs, 3e-5);
    }
    EXPECT_TRUE(ran(layer.kernel));
  }
}

// A channel of large values with small weights must not hide an outlier in another.
TEST_F(WinogradGuard, ChannelsCountByTheirWeights) {
  constexpr float kUnit = 1e5F;
  const Shape per_channel = {1, 48, 1, 1};
  std::vector<float> units(48, 1);
  units[7] = kUnit;
  Tensor weights = random_floats(random_, square_.weights);
  for (std::int64_t i = 0; i < weights.size(); ++i) weights.mutable_data<float>()[i] /= units[i / 9 % 48];
  GraphBuilder g;
  const ValueId x = g.fixed_input(square_.input);
  const ValueId in_units = g.op("Mul", {x, g.constant(Tensor::of(per_channel, units))});
  g.output(over_own_window(g, square_, x, convolve(g, square_, in_units, g.constant(weights))));
  NamedTensors inputs = g.random_inputs();
  inputs["x0"].mutable_data<float>()[5 * 21 + 6] = -9999;
  check(g, inputs, 3e-5);
  EXPECT_TRUE(ran("winograd"));
}

TEST_F(WinogradGuard, AChannelThatAnOutputIgnoresExcusesNoErrorInIt) {
  GraphBuilder g;
  Tensor weights = random_floats(random_, square_.weights);
  std::fill_n(weights.mutable_data<float>(), 9, 0.0F);
  const ValueId conv = convolve(g, square_, g.fixed_input(square_.input), g.constant(weights));
  // Where the window holds the outlier, the result is too large to show an error elsewhere.
  g.output(g.op("Tanh", {g.op("Div", {g.op("Gather", {conv, g.ints({0})}, {{"axis", 1}}), g.scalar(20)})}));
  NamedTensors inputs = g.random_inputs();
  const std::int64_t plane = square_.input[2] * square_.input[3];
  std::fill_n(inputs["x0"].mutable_data<float>(), plane, 1e20F);
  inputs["x0"].mutable_data<float>()[plane + 5 * 21 + 6] = 1e20F;
  check(g, inputs, 3e-5);
  EXPECT_TRUE(ran("winograd"));
}

TEST_F(WinogradGuard, RedoneOutputsKeepTheirEpilogue) {
  for (int i = 0; i < 8; ++i) {
    GraphBuilder g;
    const ValueId conv = g.op("Conv", {g.fixed_input(square_.input), g.weights({35, 48, 3, 3}), g.weights({35})});
    g.output(with_epilogue(g, conv));
    NamedTensors inputs = g.random_inputs();
    paint(inputs["x0"], 0, true);
    check(g, inputs, 3e-5);
  }
  EXPECT_TRUE(ran("winograd F(4,3) + residual"));
}

TEST_F(WinogradGuard, CountingFiltersAreExact) {
  check_with_weights(square_, [](std::int64_t, float) { return 1; }, 0);
  check_with_weights(square_, [](std::int64_t, float random) { return std::round(5000 * random); }, 0);
  check_with_weights(square_, [](std::int64_t, float random) { return std::round(6 * random) / 256; }, 0);
  check_with_weights({{1, 3, 29, 61}, {32, 3, 7, 7}, 2, 1}, [](std::int64_t, float) { return 1; }, 0);
}

TEST_F(WinogradGuard, OneHandMadeFilterAmongTrainedOnesIsEnough) {
  constexpr std::int64_t kFilterSize = std::int64_t{48} * 9;
  check_with_weights(square_, [](std::int64_t i, float random) { return i < kFilterSize ? 1.0F / 9 : random; }, 1e-5);
  EXPECT_FALSE(ran("winograd"));
  check_with_weights(square_, [](std::int64_t i, float random) { return i < kFilterSize - 9 ? 0 : random; }, 1e-5);
  EXPECT_FALSE(ran("winograd"));
}

TEST_F(WinogradGuard, TrainedFiltersKeepIt) {
  const auto keeps_it = [&](const std::function<float(std::int64_t, float)>& weight_at) {
    check_with_weights(square_, weight_at, 3e-5);
    return ran("winograd");
  };
  const auto as_bfloat16 = [](float x) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) >> 16U << 16U); };
  EXPECT_TRUE(keeps_it([&](std::int64_t, float random) { return as_bfloat16(random); }));
  EXPECT_TRUE(keeps_it([](std::int64_t, float random) { return std::round(127 * random) * 0.0123F; }));
  EXPECT_TRUE(keeps_it([](std::int64_t, float random) { return std::abs(random) < 0.5F ? 0 : random; }));
  // Dead outputs, and input channels that no output reads.
  EXPECT_TRUE(
      keeps_it([](std::int64_t i, float random) { return i / 9 / 48 % 5 == 0 || i / 9 % 3 != 0 ? 0 : random; }));
}

}  // namespace
}  // namespace tindra::testing
