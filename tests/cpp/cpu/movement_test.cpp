#include <algorithm>
#include <numeric>

#include "cpu/kernel_check.hpp"

namespace tindra::testing {
namespace {

using Movement = KernelTest;

// Indices that are smaller than the data, negative, or one column repeated.
TEST_F(Movement, GatherElements) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    const Shape data = {between(1, 3), between(1, 5), awkward_size()};
    const std::int64_t axis = between(0, 2);
    Shape shape = {between(1, data[0]), between(1, data[1]), between(1, data[2])};
    shape[axis] = between(1, 9);
    const Shape distinct = {shape[0], shape[1], maybe() ? 1 : shape[2]};
    const ValueId given = g.fixed_input(distinct, DType::kInt64);
    g.output(g.op("GatherElements", {g.fixed_input(data), g.op("Expand", {given, g.ints(shape)})}, {{"axis", axis}}));
    NamedTensors inputs = g.random_inputs();
    std::generate_n(inputs["x0"].mutable_data<std::int64_t>(), inputs["x0"].size(),
                    [&] { return between(-data[axis], data[axis] - 1); });
    check(g, inputs, 0);
  }
  EXPECT_TRUE(ran("gather elements"));
}

// As torch.roll exports, on tokens that lie in windows, and with shifts that a short axis clamps.
TEST_F(Movement, Rolls) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    const Shape shape = {between(1, 2), 2 * between(1, 4), 3 * between(1, 3), one_of({32, 45})};
    ValueId value = maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
    if (maybe()) {
      const ValueId windows = g.op("Reshape", {value, g.ints({shape[0], shape[1] / 2, shape[2] / 3, 2, 3, shape[3]})});
      value = g.op("Reshape", {g.op("Transpose", {windows}, {{"perm", Ints{0, 1, 3, 2, 4, 5}}}), g.ints(shape)});
    }
    for (std::int64_t rolls = between(1, 3); rolls > 0; --rolls) {
      const std::int64_t axis = one_of({0, 1, 2, -2, -3, 3});
      const std::int64_t cut = one_of({-9, -2, -1, 1, 2, 9});
      const auto slice = [&](std::int64_t start, std::int64_t end) {
        return g.op("Slice", {value, g.ints({start}), g.ints({end}), g.ints({axis})});
      };
      value = g.op("Concat", {slice(cut, INT64_MAX), slice(0, cut)}, {{"axis", axis}});
    }
    check(g, value, 0);
  }
  EXPECT_TRUE(ran("roll"));
}

TEST_F(Movement, ChainsOfViews) {
  for (int i = 0; i < 120; ++i) {
    GraphBuilder g;
    Shape shape = {awkward_size(), between(1, 4), between(1, 3), awkward_size()};
    ValueId value =
        g.fixed_input(shape, one_of<DType>({DType::kFloat32, DType::kFloat32, DType::kInt64, DType::kUInt8}));
    for (std::int64_t links = between(1, 4); links > 0; --links) {
      const std::int64_t axis = between(0, 3);
      const std::int64_t kind = between(0, 4);
      if (kind <= 1) {
        Ints order(4);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random_);
        value = g.op("Transpose", {value}, {{"perm", order}});
        shape = {shape[order[0]], shape[order[1]], shape[order[2]], shape[order[3]]};
      } else if (kind == 2) {
        std::ranges::shuffle(shape, random_);
        value = g.op("Reshape", {value, g.ints(shape)});
      } else if (kind == 3) {
        const std::int64_t step = one_of({-2, -1, 2, 3});
        value =
            g.op("Slice", {value, g.ints({step > 0 ? 0 : -1}), g.ints({step * 1000}), g.ints({axis}), g.ints({step})});
        shape[axis] = (shape[axis] + std::abs(step) - 1) / std::abs(step);
      } else {
        value = g.op("Concat", {value, value}, {{"axis", axis}});
        shape[axis] *= 2;
      }
    }
    check(g, g.op("Tile", {value, g.ints({1, 1, 2, 1})}), 0);
    g.output(value);
    if (g.graph().producer(value)->is("Transpose") && shape[0] > 4 && shape[3] > 4) check(g, g.random_inputs(), 0);
  }
  EXPECT_TRUE(ran("copy"));
}

TEST_F(Movement, MatrixTransposes) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    check(g, g.op("Transpose", {g.fixed_input({awkward_size() + 1, awkward_size() + 1})}), 0);
  }
}

TEST_F(Movement, PadGatherAndBlockShuffles) {
  for (int i = 0; i < 32; ++i) {
    GraphBuilder g;
    const Shape shape = {between(1, 2), 4 * between(1, 9), 2 * between(2, 4), 2 * between(2, 9)};
    const ValueId x = maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
    g.output(g.op("Pad",
                  {x, g.ints({0, between(0, 2), between(0, 3), 1, 0, 0, between(0, 3), between(0, 3)}), g.scalar(7)},
                  {{"mode", std::array{"constant", "reflect", "edge", "wrap"}[i % 4]}}));
    g.output(g.op("Gather", {x, g.fixed_input({3, 2}, DType::kInt64)}, {{"axis", between(1, 3)}}));
    g.output(g.op("SpaceToDepth", {x}, {{"blocksize", 2}}));
    check(g, g.op("DepthToSpace", {x}, {{"blocksize", 2}, {"mode", maybe() ? "DCR" : "CRD"}}), 0);
  }
  EXPECT_TRUE(ran("pad"));
  EXPECT_TRUE(ran("gather"));
}

TEST_F(Movement, Resize) {
  for (int i = 0; i < 45; ++i) {
    GraphBuilder g;
    const Shape shape = {between(1, 2), awkward_size(), between(2, 9), between(2, 19)};
    const Ints sizes = {shape[0], shape[1], maybe() ? 2 * shape[2] : between(2, 20), 3 * shape[3] - between(0, 4)};
    const auto coordinates = one_of<std::string>({"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"});
    check(g, g.op("Resize",
                  {maybe() ? g.fixed_input(shape) : channels_last_input(g, shape), ValueId::kNone, ValueId::kNone,
                   g.ints(sizes)},
                  {{"mode", std::array{"nearest", "linear", "cubic"}[i % 3]},
                   {"coordinate_transformation_mode", coordinates},
                   {"antialias", i % 3 == 0 ? 0 : between(0, 1)}}));
  }
  EXPECT_TRUE(ran("resize"));
}

}  // namespace
}  // namespace tindra::testing
