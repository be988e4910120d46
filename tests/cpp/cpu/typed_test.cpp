// The kernels that serve many element types: formulas, folds, plain products, indexing and resizing.

#include <cmath>

#include "cpu/kernel_check.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::testing {
namespace {

using enum DType;

constexpr std::array kIntegerTypes = {kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64};

class Typed : public KernelTest {
 protected:
  Shape image() { return {between(1, 2), awkward_size(), between(1, 3), one_of({awkward_size(), 300})}; }

  // An input that lies in another order half of the time.
  ValueId any_layout(GraphBuilder& g, Shape shape, DType type) {
    if (maybe()) return g.fixed_input(shape, type);
    std::swap(shape[1], shape[3]);
    return g.op("Transpose", {g.fixed_input(shape, type)}, {{"perm", Ints{0, 3, 2, 1}}});
  }

  Shape broadcasting_to(const Shape& shape) {
    Shape other(shape.begin() + between(0, std::ssize(shape)), shape.end());
    for (std::int64_t& size : other) size = between(0, 2) != 0 ? size : 1;
    return other;
  }

  // Whole numbers, never zero, among which are the ends of every integer type.
  Tensor integers(const Shape& shape, DType type) {
    Ints values(element_count(shape));
    const auto top = static_cast<std::int64_t>(std::uint64_t{1} << (bits_of(type) - 1));
    for (std::int64_t& value : values) value = one_of({between(1, 70), -between(1, 70), -1, top, ~top});
    return convert(Tensor::of(shape, values), type);
  }

  // With many ties, and in floats with `oddities` among them.
  Tensor reals(const Shape& shape, DType type, std::initializer_list<double> oddities = {}) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) {
      value = static_cast<double>(between(-40, 40)) / 4;
      if (oddities.size() != 0 && between(0, 40) == 0) value = one_of<double>(oddities);
    }
    return convert(Tensor::of(shape, values), type);
  }

  template <class Make>
  static NamedTensors inputs_of(GraphBuilder& g, const Make& make) {
    NamedTensors inputs = g.random_inputs();
    for (auto& [name, tensor] : inputs) tensor = tensor.type() == kBool ? tensor : make(tensor.shape(), tensor.type());
    return inputs;
  }

  void check_on_integers(GraphBuilder& g) {
    check(g, inputs_of(g, [&](const Shape& shape, DType type) { return integers(shape, type); }), 0);
  }
  void check_on_reals(GraphBuilder& g, double tolerance, std::initializer_list<double> oddities = {}) {
    check(g, inputs_of(g, [&](const Shape& shape, DType type) { return reals(shape, type, oddities); }), tolerance);
  }
};

TEST_F(Typed, IntegerArithmeticWraps) {
  for (const DType type : kIntegerTypes) {
    for (int i = 0; i < 3; ++i) {
      SCOPED_TRACE(name_of(type));
      GraphBuilder g;
      const Shape shape = image();
      const ValueId a = any_layout(g, shape, type);
      const ValueId b = g.fixed_input(broadcasting_to(shape), type);
      for (const char* op : {"Add", "Sub", "Mul", "Div", "Mod", "Equal", "Less", "LessOrEqual", "Greater",
                             "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor"})
        g.output(maybe() ? g.op(op, {a, b}) : g.op(op, {b, a}));
      for (const char* op : {"Abs", "Neg", "Sign", "Relu", "BitwiseNot"}) g.output(g.op(op, {a}));
      for (const char* op : {"Max", "Min"}) g.output(g.op(op, {a, b, g.fixed_input(shape, type)}));
      g.output(g.op("Mod", {a, b}, {{"fmod", 1}}));
      g.output(g.op("Pow", {a, g.index(2)}));
      g.output(g.op("Clip", {a, g.fixed_input({}, type), g.fixed_input({}, type)}));
      g.output(g.op("Concat", {g.op("Where", {g.fixed_input(broadcasting_to(shape), kBool), a, b}), a}, {{"axis", 3}}));
      for (const char* direction : {"LEFT", "RIGHT"}) {
        if (kind_of(type) == TypeKind::kUnsigned) g.output(g.op("BitShift", {a, b}, {{"direction", direction}}));
      }
      check_on_integers(g);
    }
  }
  EXPECT_TRUE(ran("mod") && ran("shift") && ran("square") && ran("clip"));
}

TEST_F(Typed, Float64Functions) {
  for (const char* op : {"Abs", "Ceil", "Exp", "Floor", "IsInf", "IsNaN", "Log", "Neg", "Reciprocal", "Relu", "Round",
                         "Shrink", "Sigmoid", "Sqrt", "Tanh", "ThresholdedRelu"}) {
    SCOPED_TRACE(op);
    GraphBuilder g;
    g.output(g.op(op, {g.fixed_input({awkward_size() + 200}, kFloat64)}));
    check_on_reals(g, 1e-15, {NAN, HUGE_VAL, -HUGE_VAL, -0.0});
  }
  // One at a time, so that each is held to its own size.
  for (const double x : {-800.0, -744.0, -300.0, -1e-200, 1e-9, 0.34, 19.0, 709.7, 710.0}) {
    GraphBuilder g;
    const ValueId input = g.fixed_input({}, kFloat64);
    for (const char* op : {"Exp", "Tanh"}) g.output(g.op(op, {input}));
    check(g, {{"x0", Tensor::of<double>({}, {x})}}, 1e-15);
  }
}

TEST_F(Typed, FloatsWithNans) {
  for (const DType type : {kFloat32, kFloat64, kFloat32, kFloat64}) {
    GraphBuilder g;
    const Shape shape = image();
    const ValueId a = any_layout(g, shape, type);
    const ValueId b = g.fixed_input(broadcasting_to(shape), type);
    for (const char* op : {"Add", "Sub", "Mul", "Div", "Max", "Min", "Mean", "Equal", "Less", "GreaterOrEqual"})
      g.output(g.op(op, {a, b}));
    g.output(g.op("Clip", {a, ValueId::kNone, g.fixed_input({}, type)}));
    g.output(g.op("Shrink", {a}, {{"bias", 1.5F}, {"lambd", 2.0F}}));
    g.output(g.op("IsInf", {a}, {{"detect_negative", between(0, 1)}, {"detect_positive", between(0, 1)}}));
    check_on_reals(g, 1e-7, {NAN, HUGE_VAL, -HUGE_VAL});
  }
}

TEST_F(Typed, CastsBetweenAllCommonTypes) {
  std::vector<DType> types = {kFloat32, kFloat64, kBool};
  types.insert(types.end(), kIntegerTypes.begin(), kIntegerTypes.end());
  for (const DType from : types) {
    for (const bool has_misfits : {false, true}) {
      SCOPED_TRACE(name_of(from));
      GraphBuilder g;
      const ValueId x = g.fixed_input({awkward_size() + 200}, from);
      for (const DType to : types) g.output(g.op("Cast", {x}, {{"to", static_cast<std::int64_t>(to)}}));
      const auto values = [&](const Shape& shape, DType type) {
        if (!is_float(type)) return integers(shape, type);
        return has_misfits ? reals(shape, type, {NAN, HUGE_VAL, -0x1p31, 0x1p31, 5e9, -1e19}) : reals(shape, type);
      };
      check(g, inputs_of(g, values), 1e-7);
    }
  }
  for (const DType half : {kFloat16, kBFloat16}) {
    GraphBuilder g;
    g.output(g.op("Cast", {g.fixed_input({333})}, {{"to", static_cast<std::int64_t>(half)}}));
    g.output(g.op("Cast", {g.fixed_input({333}, half)}, {{"to", 1}}));
    check_on_reals(g, 0, {NAN, -HUGE_VAL, 65520, 1e-6, 1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8});
  }
}

TEST_F(Typed, QuantisationAlongAnAxisOrInBlocks) {
  for (int i = 0; i < 16; ++i) {
    GraphBuilder g(21);
    const DType type = std::array{kInt8, kUInt8, kInt16, kUInt16}[i % 4];
    const Shape shape = {2, awkward_size() + 1, 3, awkward_size() + 1};
    const std::int64_t axis = one_of({1, 3});
    const std::int64_t block = i < 8 ? 0 : between(1, 5);
    Shape of_grid = block == 0 ? Shape{shape[axis]} : shape;
    if (block > 0) of_grid[axis] = (shape[axis] + block - 1) / block;
    const ValueId scale = g.weights(of_grid, 0.01F, 0.2F);
    const ValueId zero_point = g.constant(integers(of_grid, type));
    const Attributes attributes = {{"axis", axis}, {"block_size", block}};
    g.output(g.op("QuantizeLinear", {any_layout(g, shape, kFloat32), scale, zero_point}, attributes));
    g.output(g.op("DequantizeLinear", {any_layout(g, shape, type), scale, zero_point}, attributes));
    check_on_reals(g, 1e-7, {NAN, HUGE_VAL, -1e9});
  }
  EXPECT_TRUE(ran("dequantise"));
}

TEST_F(Typed, ReductionsOfIntegers) {
  for (int i = 0; i < 28; ++i) {
    GraphBuilder g(26);
    const ValueId x = any_layout(g, image(), kIntegerTypes[i % kIntegerTypes.size()]);
    const ValueId axes = g.ints(one_of<Ints>({{1}, {3}, {2, 3}, {0, 2}, {1, 3}, {0, 1, 2, 3}}));
    for (const char* op :
         {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceSumSquare"})
      g.output(g.op(op, {x, axes}, {{"keepdims", between(0, 1)}}));
    for (const char* op : {"ArgMax", "ArgMin"})
      g.output(g.op(op, {x}, {{"axis", between(0, 3)}, {"select_last_index", between(0, 1)}}));
    if (size_of(kIntegerTypes[i % kIntegerTypes.size()]) >= 4)
      g.output(g.op(maybe() ? "CumSum" : "CumProd", {x, g.index(between(0, 3))},
                    {{"exclusive", between(0, 1)}, {"reverse", between(0, 1)}}));
    check_on_integers(g);
  }
  EXPECT_TRUE(ran("fold") && ran("mark extremes") && ran("cumulative sum") && ran("cumulative product"));
}

TEST_F(Typed, ReductionsOfFloats) {
  for (int i = 0; i < 24; ++i) {
    GraphBuilder g;
    const DType type = i % 2 == 0 ? kFloat32 : kFloat64;
    const ValueId x = any_layout(g, i < 2 ? Shape{1, 3, 1, 5001} : image(), type);
    const Ints axes = one_of<Ints>({{1}, {3}, {2, 3}, {0, 2}, {1, 3}, {0, 1, 2, 3}});
    for (const char* op : {"ReduceLogSumExp", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"})
      g.output(g.op(op, {x, g.ints(axes)}));
    const auto number = [&](double value) { return g.constant(convert(Tensor::of<double>({}, {value}), type)); };
    const ValueId near_one = g.op("Add", {g.op("Mul", {x, number(0x1p-9)}), number(1)});
    g.output(g.op("ReduceProd", {near_one, g.ints(axes)}));
    g.output(g.op("MeanVarianceNormalization", {x}, {{"axes", axes}}));
    for (const char* op : {"ArgMax", "ArgMin"})
      g.output(g.op(op, {x}, {{"axis", between(0, 3)}, {"select_last_index", between(0, 1)}}));
    if (type == kFloat32) g.output(g.op("Hardmax", {x}, {{"axis", between(0, 3)}}));
    if (type == kFloat32) g.output(g.op("LogSoftmax", {x}, {{"axis", between(0, 3)}}));
    g.output(g.op("CumSum", {x, g.index(between(0, 3))}, {{"exclusive", between(0, 1)}, {"reverse", between(0, 1)}}));
    const double tolerance = type == kFloat32 ? 1e-4 : 1e-12;
    i % 3 == 0 ? check_on_reals(g, tolerance, {NAN, HUGE_VAL, -HUGE_VAL}) : check_on_reals(g, tolerance);
  }
  EXPECT_TRUE(ran("log sum exp") && ran("mean variance norm") && ran("hardmax"));
}

TEST_F(Typed, ProductsAndLogarithmsOfSumsDoNotOverflow) {
  GraphBuilder g;
  const ValueId x = g.fixed_input({3, 4});
  for (const char* op : {"ReduceProd", "ReduceLogSumExp"}) g.output(g.op(op, {x, g.ints({1})}));
  const float never = -INFINITY;
  check(g, {{"x0", Tensor::of<float>({3, 4},
                                     {1e30F, 1e-30F, 1e30F, 1e-30F, 900, 901, -900, 0, never, never, never, never})}});
}

TEST_F(Typed, MatrixProducts) {
  for (int i = 0; i < 36; ++i) {
    GraphBuilder g;
    const DType type = std::array{kFloat64, kInt32, kInt64}[i % 3];
    const std::int64_t rows = i < 3 ? 270 : awkward_size();
    const std::int64_t depth = i / 3 == 1 ? 300 : awkward_size();
    const std::int64_t columns = i / 3 == 2 ? 150 : awkward_size();
    const ValueId a = g.fixed_input({rows, depth}, type);
    const ValueId b = g.fixed_input({depth, columns}, type);
    const ValueId vector = g.fixed_input({depth}, type);
    const ValueId batch = any_layout(g, {2, 1, rows, depth}, type);
    g.output(g.op("MatMul", {batch, any_layout(g, {1, 3, depth, columns}, type)}));
    g.output(g.op("MatMul", {batch, maybe() ? b : vector}));
    g.output(g.op("MatMul", {vector, b}));
    Attributes attributes = {{"transA", 1}, {"transB", 1}};
    if (type == kFloat64) attributes.set("alpha", 0.5F);
    attributes.set("beta", type == kFloat64 ? one_of<float>({0, 1, -2}) : 1);
    g.output(g.op("Gemm", {b, a, g.fixed_input(broadcasting_to({columns, rows}), type)}, attributes));
    type == kFloat64 ? check(g, g.random_inputs(), 1e-13) : check_on_integers(g);
  }
  EXPECT_TRUE(ran("plain matmul"));
}

TEST_F(Typed, EinsumInEveryForm) {
  const std::vector<std::pair<std::string, std::vector<Shape>>> forms = {
      {"ijk->kji", {{3, 17, 5}}},
      {"ijk->j", {{3, 17, 65}}},
      {"bii->ib", {{3, 9, 9}}},
      {"ii", {{33, 33}}},
      {"ij,jk,kl->li", {{9, 17}, {17, 5}, {5, 33}}},
      {"ija,jkb->ik", {{9, 17, 2}, {17, 5, 3}}},
      {"...ij,...jj->...i", {{2, 1, 7, 9}, {3, 9, 9}}},
      {"ij,ij,j->", {{9, 17}, {1, 17}, {1}}},
      {"a,b,c->cab", {{3}, {17}, {5}}},
  };
  for (const auto& [equation, shapes] : forms) {
    for (const DType type : {kFloat32, kFloat64, kInt32}) {
      SCOPED_TRACE(equation);
      GraphBuilder g;
      std::vector<ValueId> operands;
      operands.reserve(shapes.size());
      for (const Shape& shape : shapes) operands.push_back(g.fixed_input(shape, type));
      g.output(g.op("Einsum", operands, {{"equation", equation}}));
      type == kInt32 ? check_on_integers(g) : check_on_reals(g, 1e-6);
    }
  }
}

TEST_F(Typed, GathersAndScatters) {
  for (int i = 0; i < 20; ++i) {
    GraphBuilder g;
    const DType type = std::array{kFloat32, kFloat64, kUInt8, kInt32, kInt64}[i % 5];
    const Shape shape = {3, awkward_size() + 2, 4, awkward_size() + 2};
    const ValueId data = any_layout(g, shape, type);
    const auto indices = [&](const Shape& of_indices, DType index_type) {
      Ints values(element_count(of_indices));
      for (std::int64_t& value : values) value = between(-3, 2);
      return g.constant(convert(Tensor::of(of_indices, values), index_type));
    };
    const Shape part = {2, shape[1] - 1, 3, shape[3]};
    const ValueId places = indices(part, maybe() ? kInt32 : kInt64);
    const std::int64_t axis = between(-4, 3);
    const auto reduction = one_of<std::string>({"none", "add", "max", "min", is_float(type) ? "add" : "mul"});
    g.output(g.op("GatherElements", {data, places}, {{"axis", axis}}));
    g.output(
        g.op("ScatterElements", {data, places, g.fixed_input(part, type)}, {{"axis", axis}, {"reduction", reduction}}));
    const std::int64_t depth = between(1, 4);
    Shape updates = {2, 150};
    updates.insert(updates.end(), shape.begin() + depth, shape.end());
    g.output(g.op("ScatterND", {data, indices({2, 150, depth}, kInt64), g.fixed_input(updates, type)},
                  {{"reduction", reduction}}));
    g.output(g.op("GatherND", {data, indices({3, 99, between(1, 3)}, kInt64)}, {{"batch_dims", between(0, 1)}}));
    is_float(type) ? check_on_reals(g, 0) : check_on_integers(g);
  }
  EXPECT_TRUE(ran("scatter") && ran("gather at indices"));
}

TEST_F(Typed, MaxPoolWithIndices) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    Shape shape = {between(1, 2), between(1, 3)};
    Ints kernel, strides, dilations, pads;
    for (std::int64_t axes = between(1, 3); axes > 0; --axes) {
      shape.push_back(axes == 1 ? awkward_size() + 5 : between(5, 7));
      kernel.push_back(between(1, 3));
      strides.push_back(between(1, 3));
      dilations.push_back(between(1, 2));
    }
    for (std::size_t side = 0; side < 2 * kernel.size(); ++side)
      pads.push_back(between(0, kernel[side % kernel.size()] - 1));
    for (const ValueId output : g.op_with_outputs(2, "MaxPool", {g.fixed_input(shape)},
                                                  {{"kernel_shape", kernel},
                                                   {"strides", strides},
                                                   {"dilations", dilations},
                                                   {"pads", pads},
                                                   {"ceil_mode", between(0, 1)}}))
      g.output(output);
    check_on_reals(g, 0, {NAN, -HUGE_VAL, -HUGE_VAL});
  }
  EXPECT_TRUE(ran("max pool with indices"));
}

TEST_F(Typed, ResizedIntegersAreExact) {
  for (int i = 0; i < 48; ++i) {
    GraphBuilder g;
    const DType type = std::array{kUInt8, kInt8, kInt32, kFloat32}[i % 4];
    const std::string mode = std::array{"linear", "cubic", "nearest"}[i % 3];
    const std::int64_t first_axis = between(1, 2);
    const Shape shape = {between(1, 2), awkward_size(), awkward_size(), one_of({1, 3, awkward_size()})};
    Ints sizes = shape;
    for (const std::int64_t axis : {first_axis, first_axis + 1}) sizes[axis] = one_of({shape[axis], awkward_size(), 6});
    g.output(g.op("Resize", {g.fixed_input(shape, type), ValueId::kNone, ValueId::kNone, g.ints(sizes)},
                  {{"mode", mode}, {"antialias", mode != "nearest" ? between(0, 1) : 0}}));
    type == kUInt8 || type == kInt8 ? check_on_integers(g) : check_on_reals(g, 1e-5);
  }
  EXPECT_TRUE(ran("resize rows"));
}

TEST_F(Typed, TransposesOfEverySize) {
  for (const DType type : {kUInt8, kInt16, kInt64}) {
    for (int i = 0; i < 6; ++i) {
      GraphBuilder g;
      const ValueId x = g.fixed_input({2, awkward_size() + 10, one_of({16, 17, 70, 300})}, type);
      g.output(g.op("Transpose", {x}, {{"perm", Ints{0, 2, 1}}}));
      g.output(g.op("Expand", {g.fixed_input({3, 1}, type), g.ints({3, between(100, 300)})}));
      check_on_integers(g);
    }
  }
}

}  // namespace
}  // namespace tindra::testing
