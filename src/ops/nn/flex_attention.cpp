// FlexAttention, of the domain ai.onnx.preview: attention whose scores and probabilities pass through subgraphs.

#include <cmath>

#include "ops/control/subgraph_shapes.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matrix_product.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// The type in which the subgraphs work.
DType flex_precision(const Attributes& attributes, DType input) {
  if (!attributes.has("softmax_precision")) return input == DType::kFloat64 ? input : DType::kFloat32;
  const DType type = dtype_from_onnx(attributes.get_int("softmax_precision"));
  TINDRA_REQUIRE(is_float(type), kInvalidModel, "'softmax_precision' must be a type of floats, not {}", name_of(type));
  return type;
}

void infer_flex_attention(InferContext& context) {
  const DType type = expect_same_float(context, {0, 1, 2});
  flex_precision(context.attributes(), type);
  for (const int input : {0, 1, 2}) expect_rank(context, input, 4);
  for (const std::string_view name : {"score_mod", "prob_mod"}) {
    if (context.attributes().has(name)) expect_ports(context.node(), name, 1, 1);
  }
  const SymShape& queries = context.shape(0);
  const SymShape& keys = context.shape(1);
  expect_shape(context, 1, {queries[0], Sym::unknown(), Sym::unknown(), queries[3]});
  expect_shape(context, 2, {keys[0], keys[1], keys[2], Sym::unknown()});
  expect_divisible(queries[1], keys[1], "heads of the queries");
  context.set_output(0, type, SymShape{queries[0], queries[1], queries[2], context.shape(2)[3]});
}

// Each head of `left` times the head of `right` that its group shares.
Doubles multiply_heads(const ComputeContext& context, const Doubles& left, const Tensor& right, bool transposed,
                       const ProductSize& size) {
  const Shape& queries = context.input(0).shape();
  const std::int64_t group = queries[1] / right.shape()[1];
  const Doubles factors = to_doubles(right);
  Doubles result = scratch_doubles({queries[0], queries[1], size.rows, size.columns});
  context.threads().run(queries[0] * queries[1], [&](std::int64_t head, int) {
    const MatrixView<const double> shared{factors.data() + head / group * size.depth * size.columns, right.shape()[3]};
    add_product({left.data() + head * size.rows * size.depth, size.depth}, transposed ? shared.transposed() : shared,
                {result.data() + head * size.rows * size.columns, size.columns}, size);
  });
  return result;
}

void modify_by_subgraph(const ComputeContext& context, std::string_view name, const Shape& shape, Doubles& values) {
  if (!context.attributes().has(name)) return;
  SubgraphCall call = context.subgraph(name, 1);
  call.argument(0) = Tensor(flex_precision(context.attributes(), context.input(0).type()), shape);
  assign(call.argument(0), values);
  const Tensor& result = call.run()[0];
  TINDRA_REQUIRE(is_float(result.type()) && result.shape() == shape, kRunFailed,
                 "'{}' must give floats of the shape {}, not {}", name, to_string(shape),
                 to_string(TensorInfo::of(result)));
  values = to_doubles(result);
}

void compute_flex_attention(ComputeContext& context) {
  const Shape& queries = context.input(0).shape();
  const std::int64_t keys = context.input(1).shape()[2];
  const Shape shape = {queries[0], queries[1], queries[2], keys};
  const double scale =
      context.attributes().has("scale") ? context.attributes().get_float("scale") : 1 / std::sqrt(queries[3]);
  Doubles scores =
      multiply_heads(context, to_doubles(context.input(0)), context.input(1), true, {queries[2], keys, queries[3]});
  for (double& score : scores) score *= scale;
  modify_by_subgraph(context, "score_mod", shape, scores);
  if (keys > 0) edit_lines(scores, shape, 3, 4, [](std::span<double> line) { softmax_in_place(line); });
  modify_by_subgraph(context, "prob_mod", shape, scores);
  const Tensor& values = context.input(2);
  assign(context.output(), multiply_heads(context, scores, values, false, {queries[2], values.shape()[3], keys}));
}

}  // namespace

void register_flex_attention(OpRegistry& registry) {
  registry.add({.name = "FlexAttention",
                .signature = "Q, K, V -> Y | prob_mod:graph, scale:float, score_mod:graph, softmax_precision:int",
                .infer = infer_flex_attention,
                .compute = compute_flex_attention,
                .domain = "ai.onnx.preview"});
}

}  // namespace tindra
