#include <cmath>

#include "cpu/kernel_check.hpp"

namespace tindra::testing {
namespace {

using Elementwise = KernelTest;

constexpr std::array kFunctions = {
    "Abs",       "Ceil",     "Cos",  "Elu",  "Erf",        "Exp",  "Floor", "Gelu", "HardSigmoid", "HardSwish",
    "LeakyRelu", "Log",      "Mish", "Neg",  "Reciprocal", "Relu", "Round", "Selu", "Sigmoid",     "Sin",
    "Softplus",  "Softsign", "Sqrt", "Tanh", "Atan",       "Celu", "Sign",  "Asin", "Acos"};

TEST_F(Elementwise, FunctionsAtEveryScale) {
  for (const char* function : kFunctions) {
    for (const float scale : {1e-3F, 1.0F, 8.0F, 80.0F}) {
      SCOPED_TRACE(function);
      GraphBuilder g;
      const Shape shape = {awkward_size() + 200};
      g.output(g.op(function, {g.fixed_input(shape)}));
      check(g, {{"x0", random_floats(random_, shape, -scale, scale)}}, 2e-6);
    }
  }
}

TEST_F(Elementwise, FunctionsAtTheirEnds) {
  const Tensor x = Tensor::of<float>({8}, {-INFINITY, -1e30F, -3, -0.0F, 0, 1e-30F, 1e30F, INFINITY});
  for (const char* function : {"Atan", "Sign"}) {
    GraphBuilder g;
    g.output(g.op(function, {g.fixed_input({8})}));
    check(g, {{"x0", x}});
  }
  for (const float alpha : {0.3F, 2.0F, -0.1F}) {
    GraphBuilder g;
    check(g, g.op("Celu", {g.fixed_input({99})}, {{"alpha", alpha}}));
  }
  EXPECT_TRUE(ran("atan") && ran("celu") && ran("sign"));
}

TEST_F(Elementwise, SinesOfLargeAngles) {
  for (const char* function : {"Sin", "Cos"}) {
    for (const float scale : {3e3F, 1e6F, 9e7F, 1e12F}) {
      GraphBuilder g;
      g.output(g.op(function, {g.fixed_input({999})}));
      check(g, {{"x0", random_floats(random_, {999}, -scale, scale)}}, 5e-7);
    }
  }
}

TEST_F(Elementwise, NanStaysNan) {
  for (const char* function : kFunctions) {
    SCOPED_TRACE(function);
    GraphBuilder g;
    g.output(g.op(function, {g.fixed_input({3})}));
    check(g, {{"x0", Tensor::of<float>({3}, {0.5F, NAN, 2})}});
  }
  for (const char* op : {"Max", "Min"}) {
    GraphBuilder g;
    g.output(g.op(op, {g.fixed_input({3}), g.fixed_input({3})}));
    check(g, {{"x0", Tensor::of<float>({3}, {1, NAN, 2})}, {"x1", Tensor::of<float>({3}, {NAN, 0, 3})}});
  }
}

TEST_F(Elementwise, ChainsWithBroadcasting) {
  for (int i = 0; i < 60; ++i) {
    GraphBuilder g;
    const Shape shape = {between(1, 3), awkward_size(), between(1, 4), awkward_size()};
    ValueId value = maybe() ? g.fixed_input(shape) : channels_last_input(g, shape);
    for (std::int64_t links = between(1, 5); links > 0; --links) {
      Shape other(shape.begin() + between(0, 4), shape.end());
      for (std::int64_t& size : other) size = maybe() ? size : 1;
      const auto op = one_of<std::string_view>({"Add", "Sub", "Mul", "Max", "Min", "PRelu", "Div", "Tanh", "Pow"});
      if (op == "Tanh") {
        value = g.op(op, {value});
      } else if (op == "Pow") {
        value = g.op(
            op, {g.op("Sigmoid", {value}), maybe() ? g.scalar(one_of<float>({2, 3, 0.5F, -1})) : g.weights(other)});
      } else {
        value = g.op(op, {value, op == "Div" ? g.weights(other, 1, 2) : g.fixed_input(other)});
      }
    }
    check(g, value);
  }
  EXPECT_TRUE(ran(" + "));
}

TEST_F(Elementwise, SelectionsAndCasts) {
  for (const char* comparison : {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"}) {
    GraphBuilder g;
    const ValueId x = g.fixed_input({3, awkward_size(), 11});
    const ValueId condition = g.op(comparison, {x, g.fixed_input({3, 1, 11})});
    g.output(g.op("Cast", {condition}, {{"to", 1}}));
    check(g, g.op("Where", {condition, x, g.op("Cast", {g.fixed_input({11}, DType::kInt64)}, {{"to", 1}})}));
  }
  EXPECT_TRUE(ran("where"));
}

TEST_F(Elementwise, Logic) {
  GraphBuilder g;
  const ValueId x = g.fixed_input({3, 37});
  const ValueId a = g.op("IsNaN", {g.op("Sqrt", {x})});
  const ValueId b = g.fixed_input({2, 1, 37}, DType::kBool);
  for (const char* op : {"And", "Or", "Xor"}) g.output(g.op(op, {a, b}));
  check(g, g.op("Not", {a}), 0);
  EXPECT_TRUE(ran("logic"));
}

}  // namespace
}  // namespace tindra::testing
