// Convolutions and matrix products become fused ones, and a few other operators become forms that fuse well.

#include "fused/products.hpp"
#include "fused/elementwise.hpp"
#include "fused/rules/claims.hpp"
#include "ops/registry.hpp"
#include "passes/rules/channel_affine.hpp"
#include "tensor/convert.hpp"

namespace tindra::fused {
namespace {

using namespace pattern;

void replace_convolution(Rewrite& r) {
  const Node& conv = r.root();
  r.replace_root(add(r, Conv{conv.input(0), conv.input(1), ConvWindow::of(conv), {.bias = conv.input(2)}}));
}

void replace_matmul(Rewrite& r) { r.replace_root(add(r, MatMul{r.root().input(0), r.root().input(1)})); }

// The transposes are views, or vanish when the weights are packed, and the Add becomes a bias.
void expand_gemm(Rewrite& r) {
  const Node& gemm = r.root();
  const auto operand = [&](int slot, std::string_view flag) {
    return gemm.attributes.get_flag(flag) ? r.add("Transpose", {gemm.input(slot)}) : gemm.input(slot);
  };
  const auto scaled = [&](ValueId value, std::string_view name) {
    const float factor = gemm.attributes.get_float(name);
    return factor == 1 ? value : r.add("Mul", {value, r.add_constant(Tensor::of<float>({}, {factor}))});
  };
  const ValueId a = operand(0, "transA");
  const ValueId result = scaled(add(r, MatMul{a, operand(1, "transB")}), "alpha");
  const bool adds = gemm.input(2) != ValueId::kNone && gemm.attributes.get_float("beta") != 0;
  r.replace_root(adds ? r.add("Add", {result, scaled(gemm.input(2), "beta")}) : result);
}

void expand_batch_norm(Rewrite& r) {
  const auto rank = static_cast<int>(r.shape("x").size());
  const std::optional<ChannelAffine> affine = batch_norm_as_affine(r.graph(), r.root(), r.constant("scale").size());
  if (rank < 2 || !affine) return;
  const auto per_channel = [&](const std::vector<double>& values) {
    Shape shape(rank - 1, 1);
    shape[0] = std::ssize(values);
    return r.add_constant(convert(Tensor::of(shape, values), DType::kFloat32));
  };
  const ValueId scaled = r.add("Mul", {r["x"], per_channel(affine->scale)});
  r.replace_root(r.add("Add", {scaled, per_channel(affine->shift)}));
}

void expand_cross_entropy(Rewrite& r) {
  const Node& loss = r.root();
  std::vector<ValueId> inputs = loss.inputs;
  // Before opset 13, LogSoftmax took all later axes in too.
  inputs[0] = r.add(onnx_operators().type("", "LogSoftmax", kNewestOpset), {inputs[0]}, {{"axis", std::int64_t{1}}});
  if (loss.output(1) != ValueId::kNone) r.replace(loss.output(1), inputs[0]);
  r.replace_root(r.add("NegativeLogLikelihoodLoss", std::move(inputs), loss.attributes));
}

void replace_by_function(Rewrite& r, const kernels::Unary& function) {
  r.replace_root(add(r, Elementwise::of(function, r["x"])));
}

}  // namespace

std::vector<Rule> product_rules(const Claims& claims) {
  // Before opset 7 an Add did not broadcast by itself.
  const auto expandable = [&claims](const Match& m) { return m.options().opset >= 7 && claims.may_take_all(m); };
  const Pattern x = any("x");
  return {
      {"cpu-products", op("Conv") | op("ConvTranspose"), claims.on_floats(), replace_convolution},
      {"cpu-products", op("MatMul"), claims.on_floats(), replace_matmul},
      {"cpu-products", op("Gemm"), expandable, expand_gemm},
      {"cpu-batch-norm",
       op("BatchNormalization", {x, constant("scale"), constant("shift"), constant("mean"), constant("variance")}),
       expandable, expand_batch_norm},
      {"cpu-cross-entropy", op("SoftmaxCrossEntropyLoss"), claims.on_float_data(), expand_cross_entropy},
      {"fuse-swish", x * sigmoid((x * scalar("alpha")) | x), claims.on_float_data(),
       [](Rewrite& r) {
         replace_by_function(r, {kernels::UnaryOp::kSwish, r.has("alpha") ? static_cast<float>(r.scalar("alpha")) : 1});
       }},
      {"fuse-mish", x * tanh(op("Softplus", {x})), claims.on_float_data(),
       [](Rewrite& r) { replace_by_function(r, {kernels::UnaryOp::kMish}); }},
  };
}

}  // namespace tindra::fused
