#include "ops/math/clip.hpp"
#include "ops/math/reduce.hpp"
#include "ops/tensor/pad.hpp"
#include "ops/tensor/slice.hpp"
#include "support/op_harness.hpp"

namespace tindra::testing {
namespace {

// The value of each Sym when the one input has this shape.
std::optional<Shape> bound_values(const std::vector<Sym>& syms, const Shape& input) {
  const SymShape shape = to_syms(input);
  return to_constants(SymProgram::compile(syms).evaluate(std::array{&shape}));
}

TEST(Symbolic, ShapeArithmeticReachesReshape) {
  InferredGraph g;
  const ValueId x = g.input({"n", "t", 12});
  const ValueId n = g.op("Unsqueeze", {g.op("Gather", {g.op("Shape", {x}), g.index(0)}), g.ints({0})});
  const ValueId width = g.op("Div", {g.size(x, -1), g.ints({3})});
  EXPECT_EQ(g.shape(g.op("Reshape", {x, g.list({n, g.ints({-1, 3}), width})})), "[n, t, 3, 4]");
  EXPECT_EQ(g.shape(g.op("Reshape", {x, g.ints({0, -1})})), "[n, 12*t]");
  EXPECT_EQ(g.shape(g.op("Flatten", {x}, {{"axis", 2}})), "[n*t, 12]");
  EXPECT_EQ(g.elements(g.op("ReduceProd", {g.op("Shape", {x})})), "[12*n*t]");
  EXPECT_EQ(g.elements(g.op("Size", {x})), "[12*n*t]");
  EXPECT_EQ(g.shape(g.op("Tile", {x, g.list({g.ints({2, 1}), n})})), "[2*n, t, 12*n]");
}

TEST(Symbolic, AnEntryThatMayBeNegativeIsNotTakenLiterally) {
  InferredGraph g;
  const ValueId x = g.input({"n", 4});
  EXPECT_EQ(g.shape(g.op("Reshape", {x, g.list({g.op("Sub", {g.size(x, 0), g.ints({2})}), g.ints({4})})})), "[?, 4]");
}

// PyTorch ends a group norm so, and what an unpadded convolution leaves is a size whose formula could be negative.
TEST(Symbolic, AnEntryThatIsTheInputsOwnSizeIsNotNegative) {
  InferredGraph g;
  const ValueId x = g.op("MaxPool", {g.input({1, 4, "t"})}, {{"kernel_shape", Ints{10}}, {"strides", Ints{5}}});
  EXPECT_EQ(g.shape(g.op("Reshape", {x, g.op("Shape", {x})})), g.shape(x));
  EXPECT_EQ(g.shape(x).find('?'), std::string::npos);
}

// How PyTorch exports x.expand(n, -1).
TEST(Symbolic, ExpandThroughWhere) {
  InferredGraph g;
  const ValueId x = g.input({"n", 5});
  const ValueId wanted = g.list({g.size(x, 0), g.ints({-1})});
  const ValueId ones = g.op("ConstantOfShape", {g.op("Shape", {wanted})}, {{"value", ints({1})}});
  const ValueId keeps = g.op("Equal", {wanted, g.op("Mul", {ones, g.index(-1)})});
  EXPECT_EQ(g.shape(g.op("Expand", {g.weights({1, 7}), g.op("Where", {keeps, ones, wanted})})), "[n, 7]");
}

// How PyTorch exports a list of pads: in pairs, reversed and transposed.
TEST(Symbolic, PadsSurviveRearrangement) {
  InferredGraph g;
  const ValueId x = g.input({"h", "w"});
  const ValueId missing = g.op("Mod", {g.op("Neg", {g.size(x, 1)}), g.ints({8})});
  const ValueId pairs = g.op("Reshape", {g.list({g.ints({0}), missing, g.ints({1, 2})}), g.ints({-1, 2})});
  const ValueId reversed = g.op("Slice", {pairs, g.ints({-1}), g.ints({-kHighest}), g.ints({0}), g.ints({-1})});
  const ValueId pads = g.op("Reshape", {g.op("Transpose", {reversed}), g.ints({-1})});
  const ValueId padded = g.op("Pad", {x, g.op("Cast", {pads}, {{"to", 7}})});
  EXPECT_EQ(g.shape(padded), "[h + 3, 8*((w + 7)//8)]");
  EXPECT_EQ(g.shape(g.op("Slice", {padded, g.ints({0, 0}), g.op("Shape", {x})})), "[h, w]");
}

TEST(Symbolic, RollKeepsTheSize) {
  for (const std::int64_t shift : {4, -4}) {
    InferredGraph g;
    const ValueId x = g.input({"h"});
    const ValueId tail = g.op("Slice", {x, g.ints({shift}), g.ints({kHighest})});
    EXPECT_EQ(g.shape(g.list({tail, g.op("Slice", {x, g.ints({0}), g.ints({shift})})})), "[h]");
  }
}

// The indices that a Slice takes, by the words of the specification.
Ints sliced_indices(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  const std::int64_t highest = step > 0 ? size : size - 1;
  start = std::min(std::max<std::int64_t>(start < 0 ? start + size : start, 0), highest);
  end = std::min(std::max<std::int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1), highest);
  Ints indices;
  for (std::int64_t i = start; step > 0 ? i < end : i > end; i += step) indices.push_back(i);
  return indices;
}

TEST(Symbolic, SliceAgreesWithTheSpecificationAtEverySize) {
  const Ints bounds = {kLowest, -3, -1, 0, 2, kHighest};
  for (const std::int64_t start : bounds) {
    for (const std::int64_t end : bounds) {
      for (const std::int64_t step : {-2, -1, 1, 3}) {
        SCOPED_TRACE(fmt::format("{}:{}:{}", start, end, step));
        InferredGraph g;
        const ValueId y = g.op("Slice", {g.input({"n"}), g.ints({start}), g.ints({end}), g.ints({0}), g.ints({step})});
        const SymShape shape = g.info(y).shape.value();
        Ints data;
        for (std::int64_t size = 0; size < 6; data.push_back(size++)) {
          const Ints expected = sliced_indices(size, start, end, step);
          EXPECT_EQ(bound_values(shape, {size}), Shape{std::ssize(expected)});
          const Tensor x = convert(ints(data), DType::kFloat32);
          EXPECT_EQ(to_int64s(run("Slice", {x, ints({start}), ints({end}), ints({0}), ints({step})})), expected);
        }
      }
    }
  }
}

// Floats take the reference implementation, so they are an independent check on the expressions.
TEST(Symbolic, ElementsAgreeWithComputedValues) {
  for (const char* name :
       {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}) {
    SCOPED_TRACE(name);
    const Attributes attributes = std::string_view(name) == "Mod" ? Attributes{{"fmod", 1}} : Attributes{};
    InferredGraph g;
    const ValueId x = g.input({"a", "b"});
    const ValueId left = g.op("Sub", {g.size(x, 0), g.ints({4})});
    const ValueId y = g.op(name, {left, g.op("Add", {g.size(x, 1), g.ints({1})})}, attributes);
    const std::vector<Sym> elements = g.info(y).elements().value();
    for (int a = 0; a < 9; ++a) {
      for (int b = 0; b < 3; ++b) {
        const Tensor expected = run(name, {floats({a - 4.0F}), floats({b + 1.0F})}, attributes);
        EXPECT_EQ(bound_values(elements, {a, b}), to_int64s(expected));
      }
    }
  }
}

TEST(Symbolic, WhereFollowsAConditionOnSizes) {
  InferredGraph g;
  const ValueId n = g.size(g.input({"n"}), 0);
  const ValueId is_two_or_three =
      g.op("And", {g.op("Less", {n, g.ints({4})}), g.op("Not", {g.op("Less", {n, g.ints({2})})})});
  const std::vector<Sym> elements = g.info(g.op("Where", {is_two_or_three, n, g.ints({9})})).elements().value();
  for (const std::int64_t size : {0, 1, 2, 3, 4})
    EXPECT_EQ(bound_values(elements, {size}), Shape{size / 2 == 1 ? size : 9});
}

TEST(Symbolic, ACastThatMayWrapForgetsTheElement) {
  InferredGraph g;
  const ValueId shape = g.op("Shape", {g.input({"n", 3})});
  EXPECT_EQ(g.elements(g.op("Cast", {shape}, {{"to", 6}})), "[n, 3]");
  EXPECT_EQ(g.elements(g.op("Cast", {shape}, {{"to", 3}})), "[?, 3]");
}

TEST(Symbolic, RangeAndSplit) {
  InferredGraph g;
  const ValueId x = g.input({"n", 3});
  const ValueId n = g.op("Squeeze", {g.size(x, 0)});
  EXPECT_EQ(g.shape(g.op("Range", {g.index(0), n, g.index(1)})), "[n]");
  EXPECT_EQ(g.elements(g.op("Range", {n, g.op("Add", {n, g.index(2)}), g.index(1)})), "[n, n + 1]");
  const std::vector<ValueId> parts = g.op_with_outputs(2, "Split", {g.op("Shape", {x})}, {{"num_outputs", 2}});
  EXPECT_EQ(g.elements(parts[0]), "[n]");
  EXPECT_TRUE(g.info(parts[1]).constant);
}

TEST(Symbolic, UnknownValuesLeaveTheRank) {
  InferredGraph g;
  const ValueId x = g.input({"n", 1, 4});
  const ValueId one = g.input({1}, DType::kInt64);
  const ValueId three = g.input({3}, DType::kInt64);
  EXPECT_EQ(g.shape(g.op("Reshape", {x, three})), "[?, ?, ?]");
  EXPECT_EQ(g.shape(g.op("Expand", {x, three})), "[?, ?, 4]");
  EXPECT_EQ(g.shape(g.op("Slice", {x, one, one, g.ints({-1})})), "[n, 1, ?]");
  EXPECT_EQ(g.shape(g.op("Unsqueeze", {x, one})), "[?, ?, ?, ?]");
  EXPECT_EQ(g.shape(g.op("ReduceSum", {x, one})), "[?, 1, ?]");
  EXPECT_EQ(g.shape(g.op("NonZero", {x})), "[3, ?]");
  const ValueId squeezed = g.op("Squeeze", {x});  // n may be 1.
  EXPECT_EQ(g.shape(squeezed), "unknown rank");
  EXPECT_EQ(g.shape(g.op("Reshape", {squeezed, g.ints({-1, 4})})), "[?, 4]");
}

TEST(Symbolic, AComputedSizeOfZeroCopiesTheInputs) {
  InferredGraph g;
  const ValueId x = g.input({"n", "t", 6});
  const ValueId n = g.size(x, 0);
  const ValueId t = g.size(x, 1);
  const auto reshaped = [&](std::vector<ValueId> sizes) {
    return g.shape(g.op("Reshape", {x, g.list(std::move(sizes))}));
  };
  EXPECT_EQ(reshaped({n, t, g.ints({2, 3})}), "[n, t, 2, 3]");
  EXPECT_EQ(reshaped({n, g.ints({6}), t}), "[n, 6, (t or 6)]");
  // Copying n where t is 0 would give the result elements.
  EXPECT_EQ(reshaped({g.op("Mul", {n, t}), g.ints({6})}), "[n*t, 6]");
  // The last t has no axis to copy.
  EXPECT_EQ(reshaped({n, g.ints({2, 3}), t}), "[n, 2, 3, t]");
}

TEST(Symbolic, NoSizeThatAConvolutionMakesIsZero) {
  InferredGraph g;
  const ValueId x = g.op("Conv", {g.input({"n", 1, "t"}), g.weights({6, 1, 1})});
  EXPECT_EQ(g.shape(g.op("Reshape", {x, g.list({g.size(x, 0), g.size(x, 2), g.ints({6})})})), "[n, t, 6]");
}

TEST(Symbolic, AReshapedConstantIsShared) {
  InferredGraph g;
  const ValueId weights = g.weights({100, 3});
  const void* elements = g.graph().constant(weights).raw();
  EXPECT_EQ(g.info(g.op("Unsqueeze", {g.op("Flatten", {weights}), g.ints({0})})).constant.raw(), elements);
}

TEST(Arguments, ReadTheSameFromAttributesAndInputs) {
  for (const int opset : {9, 18}) {
    InferredGraph g(opset);
    const bool old = opset == 9;
    const ValueId x = g.input({4, 6});
    const auto read = [&](auto reader, ValueId value) {
      g.info(value);
      const Node& node = *g.graph().producer(value);
      return reader(node, input_infos(g.graph(), node));
    };
    const std::vector<AxisSlice> slices =
        read(slice_axes, old ? g.op("Slice", {x}, {{"starts", Ints{-2}}, {"ends", Ints{99}}, {"axes", Ints{1}}})
                             : g.op("Slice", {x, g.ints({-2}), g.ints({99}), g.ints({1})}));
    EXPECT_EQ(to_string(SymShape{slices[0].start, slices[0].length, slices[1].start, slices[1].length}),
              "[0, 4, 4, 2]");

    const Padding padding = read(padding_of, old ? g.op("Pad", {x}, {{"pads", Ints{0, 1, 0, 2}}, {"value", 5.0F}})
                                                 : g.op("Pad", {x, g.ints({1, 2}), g.scalar(5), g.ints({-1})}));
    EXPECT_EQ(to_string(padding.before) + to_string(padding.after), "[0, 1][0, 2]");
    EXPECT_EQ(to_int64s(padding.value), Ints{5});

    const ValueId mean = old ? g.op("ReduceMean", {x}, {{"axes", Ints{-1}}}) : g.op("ReduceMean", {x, g.ints({-1})});
    EXPECT_EQ(read(reduction_of, mean).value().axes, AxisSet(0b10));

    const ValueId clip = old ? g.op("Clip", {x}, {{"max", 6.0F}}) : g.op("Clip", {x, ValueId::kNone, g.scalar(6)});
    const ClipBounds bounds = read(clip_bounds, clip).value();
    EXPECT_EQ(bounds.lowest, old ? std::numeric_limits<float>::lowest() : -kInfinity);
    EXPECT_EQ(bounds.highest, 6);
  }
}

}  // namespace
}  // namespace tindra::testing
