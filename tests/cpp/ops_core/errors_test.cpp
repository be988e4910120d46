#include "support/op_harness.hpp"

namespace tindra::testing {
namespace {

void expect_error(std::string_view text, std::string_view name, const std::vector<Tensor>& inputs,
                  const Attributes& attributes = {}, int opset = 27, int outputs = 1) {
  EXPECT_TRUE(fails_with([&] { run_outputs(outputs, opset, name, inputs, attributes); }, text)) << name;
}

TEST(Errors, Shapes) {
  const Tensor x = zeros({2, 3});
  expect_error("cannot reshape [2, 3] to [4, -1]", "Reshape", {x, ints({4, -1})});
  expect_error("cannot reshape", "Reshape", {x, ints({kHighest, 6})});
  expect_error("more than one -1", "Reshape", {x, ints({-1, -1})});
  expect_error("no axis to copy", "Reshape", {x, ints({6, 1, 0})});
  expect_error("ambiguous", "Reshape", {x, ints({0, -1})}, {{"allowzero", 1}});
  expect_error("cannot squeeze axis 1", "Squeeze", {x, ints({1})});
  expect_error("do not broadcast", "Add", {x, zeros({2})});
  expect_error("'broadcast'", "Add", {x, zeros({3})}, {}, 6);
  expect_error("before opset 8", "Sum", {x, zeros({3})}, {}, 7);
  expect_error("does not broadcast to", "PRelu", {zeros({3}), x});
  expect_error("negative entry", "Expand", {x, ints({-1, 3})});
  expect_error("negative entry", "Tile", {zeros({0}), ints({-1})});
  expect_error("off the joined axis differ: 3 and 4", "Concat", {x, zeros({2, 4})}, {{"axis", 0}});
  expect_error("cannot split a size of 2 into [3, -1]", "Split", {x, ints({3, -1})}, {}, 27, 2);
  expect_error("cannot split", "Split", {x, ints({kHighest, kHighest, 4})}, {}, 27, 3);
  expect_error("3 entries to split do not divide by 2", "Split", {x}, {{"axis", 1}}, 13, 2);
  expect_error("crop more than", "Pad", {x, ints({-3, 0, 3, 0})});
  expect_error("crop more than", "Pad", {x, ints({kLowest, 0, -9, 0})});
  expect_error("only constant mode", "Pad", {zeros({0}), ints({1, 1})}, {{"mode", "edge"}});
  expect_error("do not fit", "GatherElements", {x, ints({0, 0, 0, 0}).reshaped({1, 4})});
  expect_error("shapes of the updates", "ScatterND", {x, ints({0}).reshaped({1, 1}), zeros({1, 2})});
  expect_error("6 channels do not divide by 4", "DepthToSpace", {zeros({1, 6, 1, 1})}, {{"blocksize", 2}});
  expect_error("top 4 of 3", "TopK", {x, ints({4})}, {}, 27, 2);
  expect_error("no extreme", "ArgMax", {zeros({0})});
  expect_error("single value", "Clip", {x, floats({0, 1})});
  expect_error("square", "Det", {x});
}

TEST(Errors, AttributesAndTypes) {
  const Tensor x = zeros({2, 3});
  expect_error("named twice", "Transpose", {x}, {{"perm", Ints{0, 0}}});
  expect_error("no order of 2 axes", "Transpose", {x}, {{"perm", Ints{0}}});
  expect_error("named twice", "ReduceSum", {x, ints({1, -1})});
  expect_error("out of range", "Unsqueeze", {x, ints({3})});
  expect_error("step cannot be 0", "Slice", {x, ints({0}), ints({1}), ints({0}), ints({0})});
  expect_error("equally long", "Slice", {x, ints({0}), ints({1, 1})});
  expect_error("mirror", "Pad", {x, ints({0, 0, 0, 0})}, {{"mode", "mirror"}});
  expect_error("no reduction 'max'", "ScatterND", {x, ints({0}), zeros({3})}, {{"reduction", "max"}}, 16);
  expect_error("are float32 and int64", "Mul", {x, ints({2})});
  expect_error("floating-point type, not int64", "Sqrt", {ints({4})});
  expect_error("must be bool", "Where", {x, x, x});
  expect_error("list of integers", "Reshape", {x, floats({6})});
  expect_error("fmod=1", "Mod", {x, x});
  expect_error("cannot take the bits", "BitCast", {x}, {{"to", 7}});
}

TEST(Errors, Values) {
  const Tensor x = floats({1, 2, 3});
  expect_error("division by zero", "Div", {ints({1}), ints({0})});
  expect_error("division by zero", "Mod", {ints({1}), ints({0})});
  expect_error("index 3 is out of range", "Gather", {x, ints({3})});
  expect_error("index -4 is out of range", "Gather", {ints({1, 2, 3}), ints({-4})});
  expect_error("index 3 is out of range", "GatherND", {x, ints({3})});
  expect_error("out of range", "ScatterElements", {x, ints({kLowest}), floats({0})});
  expect_error("out of range", "Compress", {x, convert(ints({0, 0, 0, 1}), DType::kBool)});
  expect_error("sequence length 4", "ReverseSequence", {x.reshaped({3, 1}), ints({4})});
  expect_error("do not fit a cache", "TensorScatter", {zeros({1, 4, 1}), zeros({1, 2, 1}), ints({3})});
  expect_error("'delta' cannot be 0", "Range", {ints({0}), ints({1}), ints({0})});
  expect_error("no usable length", "Range", {floats({0}), floats({kInfinity}), floats({1})});
  expect_error("'12 pears' is not a number", "Cast", {texts({"12 pears"})}, {{"to", 1}});
}

}  // namespace
}  // namespace tindra::testing
