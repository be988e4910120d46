// Tensors made from a description: ConstantOfShape, Range, EyeLike and OneHot.

#include <algorithm>
#include <cmath>

#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"
#include "ops/tensor/rules.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

Tensor filling_of(const Attributes& attributes) {
  if (!attributes.has("value")) return Tensor::zeros(DType::kFloat32, {});
  const Tensor& value = attributes.get_tensor("value");
  TINDRA_REQUIRE(value.size() == 1, kInvalidModel, "'value' must have one element, not {}", value.size());
  return value;
}

void infer_constant_of_shape(InferContext& context) {
  const Tensor value = filling_of(context.attributes());
  std::optional<SymShape> shape = int_list(context.input(0), "shape");
  const std::optional<Shape> tracked = shape ? trackable_shape(value.type(), *shape) : std::nullopt;
  context.set_output(0, value.type(), std::move(shape));
  if (tracked) context.set_elements(0, std::vector<Sym>(element_count(*tracked), to_int64s(value)[0]));
}

void compute_constant_of_shape(ComputeContext& context) {
  const Tensor value = filling_of(context.attributes());
  for_each_range(context.threads(), context.output().size(), 1, [&](std::int64_t first, std::int64_t end) {
    copy_strided({end - first}, value, {{0}}, context.output(), {{1}, first});
  });
}

Sym float_range_length(const InferContext& context) {
  std::array<double, 3> values{};
  for (int i = 0; i < 3; ++i) {
    require_one_element(context.input(i), std::array{"start", "limit", "delta"}[i]);
    if (!context.input(i).constant) return Sym::unknown();
    values[i] = to_doubles(context.input(i).constant)[0];
  }
  const auto [start, limit, delta] = values;
  TINDRA_REQUIRE(delta != 0, kRunFailed, "'delta' cannot be 0");
  const double length = std::ceil((limit - start) / delta);
  TINDRA_REQUIRE(length < 0x1p62, kRunFailed, "the range from {} to {} by {} has no usable length", start, limit,
                 delta);
  return static_cast<std::int64_t>(std::max(length, 0.0));
}

void infer_range(InferContext& context) {
  const DType type = require_type(context, 0, Accepts::kNumbers);
  expect_same_type(context, {0, 1, 2});
  if (is_float(type)) return context.set_output(0, type, SymShape{float_range_length(context)});
  const Sym start = int_scalar(context.input(0), "start");
  const Sym delta = int_scalar(context.input(2), "delta");
  TINDRA_REQUIRE(delta != 0, kRunFailed, "'delta' cannot be 0");
  const Sym length = max(ceil_div(int_scalar(context.input(1), "limit") - start, delta), 0);
  context.set_output(0, type, SymShape{length});
  if (!length.is_constant() || length.value() > kMaxSymbolicElements) return;
  std::vector<Sym> elements(length.value());
  for (std::int64_t i = 0; i < length.value(); ++i) elements[i] = start + delta * i;
  context.set_elements(0, std::move(elements));
}

void compute_range(ComputeContext& context) {
  Tensor& out = context.output();
  visit_wide(out.type(), [&]<class Wide>() {
    const Wide start = load_wide<Wide>(context.input(0))[0];
    const Wide delta = load_wide<Wide>(context.input(2))[0];
    generate_elements<Wide>(context.threads(), out, [=](std::int64_t i) {
      return scalar::Add{}(start, scalar::Mul{}(static_cast<Wide>(i), delta));
    });
  });
}

void infer_eye_like(InferContext& context) {
  expect_rank(context, 0, 2);
  const DType like = require_type(context, 0, Accepts::kNumbersOrBools);
  const DType type = context.attributes().has("dtype") ? dtype_from_onnx(context.attributes().get_int("dtype")) : like;
  TINDRA_REQUIRE(is_float(type) || is_integer(type) || type == DType::kBool, kInvalidModel, "'dtype' cannot be {}",
                 name_of(type));
  context.set_output(0, type, context.shape(0));
}

void compute_eye_like(ComputeContext& context) {
  Tensor& out = context.output();
  if (out.size() == 0) return;
  const std::int64_t rows = out.shape()[0];
  const std::int64_t columns = out.shape()[1];
  const std::int64_t k = std::clamp(context.attributes().get_int("k"), -rows, columns);
  const std::int64_t first_row = std::max<std::int64_t>(-k, 0);
  const std::int64_t length = std::min(rows, columns - k) - first_row;
  fill_with(out, Tensor::zeros(out.type(), {}));
  copy_strided({length}, convert(Tensor::of<bool>({}, {true}), out.type()), {{0}}, out,
               {{columns + 1}, first_row * (columns + 1) + k});
}

void infer_one_hot(InferContext& context) {
  require_type(context, 0, Accepts::kNumbers);
  const TensorInfo& given_depth = context.input(1);
  require_one_element(given_depth, "depth");
  Sym depth = Sym::unknown();
  if (is_integer(require_type(context, 1, Accepts::kNumbers))) {
    depth = int_scalar(given_depth, "depth");
  } else if (given_depth.constant) {
    depth = to_int64s(given_depth.constant)[0];
  }
  TINDRA_REQUIRE(depth.highest() > 0, kRunFailed, "'depth' must be positive, not {}", to_string(depth));
  expect_shape(context, 2, {2});
  SymShape shape = context.shape(0);
  shape.insert(shape.begin() + normalize_axis(context.attributes().get_int("axis"), context.rank(0) + 1), depth);
  context.set_output(0, require_type(context, 2, Accepts::kTensors), std::move(shape));
}

void compute_one_hot(ComputeContext& context) {
  Tensor& out = context.output();
  if (out.size() == 0) return;
  const AroundAxis around(out.shape(), normalize_axis(context.attributes().get_int("axis"), out.rank()));
  const bool counts_from_back = context.opset() >= 11 && context.input(0).type() != DType::kUInt64;
  const Ints indices = to_int64s(context.input(0));
  fill_with(out, context.input(2));
  visit_cell(out.type(), [&]<class Cell>() {
    const Cell& on = cells_of<Cell>(context.input(2))[1];
    Cell* cells = mutable_cells_of<Cell>(out);
    for (std::int64_t outer = 0; outer < around.outer; ++outer) {
      for (std::int64_t inner = 0; inner < around.inner; ++inner) {
        std::int64_t index = indices[outer * around.inner + inner];
        if (index < 0 && counts_from_back) index += around.length;
        if (index >= 0 && index < around.length) cells[(outer * around.length + index) * around.inner + inner] = on;
      }
    }
  });
}

bool constant_of_shape_in_batch(const BatchContext& context) { return context.is_shape_of_batch(0); }

}  // namespace

void register_generate(OpRegistry& registry) {
  registry.add(
      {"ConstantOfShape", 9, "input -> output | value:tensor", infer_constant_of_shape, compute_constant_of_shape},
      constant_of_shape_in_batch);
  registry.add({"Range", 11, "start, limit, delta -> output | stash_type:int=1@27-", infer_range, compute_range});
  registry.add({"EyeLike", 9, "input -> output | dtype:int, k:int=0", infer_eye_like, compute_eye_like});
  registry.add({"OneHot", 9, "indices, depth, values -> output | axis:int=-1", infer_one_hot, compute_one_hot});
}

}  // namespace tindra
