#include "cpu/kernel_check.hpp"

namespace tindra::testing {
namespace {

class Statistics : public KernelTest {
 protected:
  Shape image() { return {between(1, 2), awkward_size() + 3, between(2, 5), awkward_size() + 3}; }
  ValueId in_any_layout(GraphBuilder& g, const Shape& shape) {
    return maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
  }
};

TEST_F(Statistics, SoftmaxAndNormsAlongAnyAxis) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g(23);
    const Shape shape = i < 5 ? Shape{1, 2, 3, 5001} : image();
    const std::string_view op =
        std::array{"Softmax", "LogSoftmax", "LpNormalization", "LayerNormalization", "RMSNormalization"}[i % 5];
    const std::int64_t axis = i < 5 ? 3 : between(1, 3);
    std::vector<ValueId> operands = {in_any_layout(g, shape)};
    if (i % 5 >= 3) operands.push_back(g.weights({shape.begin() + axis, shape.end()}));
    if (i % 5 == 3 && maybe()) operands.push_back(g.weights({shape.back()}));
    check(g, g.op(op, operands, {{"axis", axis}}));
  }
  for (const char* kernel : {"log softmax", "lp norm", "layer norm", "rms norm"}) EXPECT_TRUE(ran(kernel));
}

TEST_F(Statistics, ChannelNorms) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g(21);
    Shape shape = image();
    const std::int64_t groups = between(1, 3);
    shape[1] *= groups;
    const ValueId x = in_any_layout(g, shape);
    const auto per_channel = [&] { return g.weights({shape[1]}, 0.5F, 1.5F); };
    const ValueId normalized =
        i % 4 == 0   ? g.op("InstanceNormalization", {x, per_channel(), per_channel()})
        : i % 4 == 1 ? g.op("GroupNormalization", {x, per_channel(), per_channel()}, {{"num_groups", groups}})
        : i % 4 == 2 ? g.op("LRN", {x}, {{"size", between(1, 6)}, {"alpha", 0.5F}})
                     : g.op("BatchNormalization", {x, per_channel(), per_channel(), per_channel(), per_channel()});
    check(g, with_epilogue(g, normalized));
  }
  EXPECT_TRUE(ran("group norm + residual"));
  EXPECT_TRUE(ran("local response"));
}

TEST_F(Statistics, Reductions) {
  for (int i = 0; i < 70; ++i) {
    GraphBuilder g;
    const ValueId x = in_any_layout(g, image());
    const char* op = std::array{"ReduceSum", "ReduceMean", "ReduceMax",      "ReduceMin",
                                "ReduceL1",  "ReduceL2",   "ReduceSumSquare"}[i % 7];
    const auto axes = one_of<Ints>({{1}, {2}, {3}, {2, 3}, {0, 2}, {1, 3}, {0, 1, 2, 3}});
    // Sums that cancel would leave nothing to measure the error against.
    g.output(g.op(op, {g.op("Add", {x, g.scalar(0.5F)}), g.ints(axes)}, {{"keepdims", between(0, 1)}}));
    g.output(g.op(maybe() ? "ArgMax" : "ArgMin", {x}, {{"axis", between(1, 3)}}));
    check(g, g.op(maybe() ? "GlobalAveragePool" : "GlobalMaxPool", {x}));
  }
  EXPECT_TRUE(ran("reduce"));
  EXPECT_TRUE(ran("arg max"));
}

// Few distinct values make ties, and a sorted row makes every element a candidate.
TEST_F(Statistics, TopK) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    const std::int64_t length = one_of({1, 7, 40, 300});
    const std::int64_t axis = between(0, 1);
    const Shape shape = axis == 0 ? Shape{length, 3} : Shape{3, length};
    for (const ValueId output :
         g.op_with_outputs(2, "TopK", {g.fixed_input(shape), g.ints({one_of({1, between(1, length), length})})},
                           {{"axis", axis}, {"largest", between(0, 1)}})) {
      g.output(output);
    }
    NamedTensors inputs = g.random_inputs();
    const std::span values(inputs["x0"].mutable_data<float>(), static_cast<std::size_t>(3 * length));
    if (i % 3 == 0) std::ranges::sort(values);
    for (float& value : values) {
      if (i % 3 == 1) value = one_of<float>({0.0F, -0.0F, 1, -1, value, NAN, -NAN, INFINITY, -INFINITY});
    }
    check(g, inputs, 0);
  }
  EXPECT_TRUE(ran("top k"));
}

TEST_F(Statistics, CumulativeSums) {
  for (int i = 0; i < 24; ++i) {
    GraphBuilder g;
    const ValueId x = in_any_layout(g, {between(1, 2), between(1, 5), awkward_size(), one_of({1, 9, 300})});
    check(g, g.op("CumSum", {x, g.index(between(-4, 3))}, {{"exclusive", between(0, 1)}, {"reverse", between(0, 1)}}));
  }
  GraphBuilder g;
  check(g, g.op("CumSum", {g.op("Add", {g.fixed_input({200000}), g.scalar(2)}), g.index(0)}), 2e-7);
  EXPECT_TRUE(ran("cumulative sum"));
}

TEST_F(Statistics, LargeImagesReduceInBands) {
  for (const char* op : {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"}) {
    GraphBuilder g;
    const ValueId x = channels_last_input(g, {2, between(70, 77), 29, between(25, 31)});
    check(g, g.op(op, {g.op("Add", {x, g.scalar(0.5F)}), g.ints({2, 3})}));
  }
  EXPECT_TRUE(ran("reduce bands"));
}

}  // namespace
}  // namespace tindra::testing
