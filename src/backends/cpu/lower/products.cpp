// Convolutions and matrix products become the back end's own, and a few other operators become forms that fuse well.

#include <cmath>

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;

void take_as_it_is(Rewrite& r) {
  r.replace_root(r.add(fused_op(r.root().op->name), r.root().inputs, r.root().attributes));
}

// The transposes are views, or vanish when the weights are packed, and the Add becomes a bias.
void expand_gemm(Rewrite& r) {
  const Node& gemm = r.root();
  const auto operand = [&](int slot, std::string_view flag) {
    return gemm.attributes.get_flag(flag) ? r.add("Transpose", {gemm.input(slot)}) : gemm.input(slot);
  };
  const auto scaled = [&](ValueId value, std::string_view name) {
    const float factor = gemm.attributes.get_float(name, 1);
    return factor == 1 ? value : r.add("Mul", {value, r.add_constant(Tensor::of<float>({}, {factor}))});
  };
  const ValueId a = operand(0, "transA");
  const ValueId result = scaled(r.add(fused_op("MatMul"), {a, operand(1, "transB")}), "alpha");
  const bool adds = gemm.input(2) != ValueId::kNone && gemm.attributes.get_float("beta", 1) != 0;
  r.replace_root(adds ? r.add("Add", {result, scaled(gemm.input(2), "beta")}) : result);
}

void expand_batch_norm(Rewrite& r) {
  const Node& norm = r.root();
  const auto rank = static_cast<int>(r.shape("x").size());
  if (rank < 2 || norm.outputs.size() != 1 || norm.attributes.get_flag("training_mode") ||
      !norm.attributes.get_flag("spatial", true))
    return;
  std::vector<double> scale = to_doubles(r.constant("scale"));
  std::vector<double> shift = to_doubles(r.constant("shift"));
  const std::vector<double> mean = to_doubles(r.constant("mean"));
  const std::vector<double> variance = to_doubles(r.constant("variance"));
  for (std::size_t c = 0; c < scale.size(); ++c) {
    scale[c] /= std::sqrt(variance[c] + norm.attributes.get_float("epsilon", 1e-5F));
    shift[c] -= mean[c] * scale[c];
  }
  const auto per_channel = [&](const std::vector<double>& values) {
    Shape shape(rank - 1, 1);
    shape[0] = std::ssize(values);
    return r.add_constant(convert(Tensor::of(shape, values), DType::kFloat32));
  };
  const ValueId scaled = r.add("Mul", {r["x"], per_channel(scale)});
  r.replace_root(r.add("Add", {scaled, per_channel(shift)}));
}

void replace_by_function(Rewrite& r, const kernels::Unary& function) {
  const std::array links = {kernels::ChainLink{.unary = function}};
  r.replace_root(r.add(fused_op("Elementwise"), {r["x"]}, chain_attributes(links)));
}

}  // namespace

std::vector<Rule> product_rules(const Claims& claims) {
  const auto allowed = [&claims](const Match& m) { return claims.may_take_all(m); };
  const auto at_run_time = [&claims](const Match& m) {
    return claims.may_take_all(m) && !claims.follows_from_shapes(m.result());
  };
  // Before opset 7 an Add did not broadcast by itself.
  const auto expandable = [=](const Match& m) { return m.options().opset >= 7 && allowed(m); };
  const Pattern x = any("x");
  return {
      {"cpu-products", op("Conv") | op("ConvTranspose") | op("MatMul"), allowed, take_as_it_is},
      {"cpu-products", op("Gemm"), expandable, expand_gemm},
      {"cpu-batch-norm",
       op("BatchNormalization", {x, constant("scale"), constant("shift"), constant("mean"), constant("variance")}),
       expandable, expand_batch_norm},
      {"fuse-swish", x * sigmoid((x * scalar("alpha")) | x), at_run_time,
       [](Rewrite& r) {
         replace_by_function(r, {kernels::UnaryOp::kSwish, r.has("alpha") ? static_cast<float>(r.scalar("alpha")) : 1});
       }},
      {"fuse-mish", x * tanh(op("Softplus", {x})), at_run_time,
       [](Rewrite& r) { replace_by_function(r, {kernels::UnaryOp::kMish}); }},
  };
}

}  // namespace tindra::cpu
