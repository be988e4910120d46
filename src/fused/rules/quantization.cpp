// Quantised operators are spelt out. For a back end with no kernels for bytes, quantised activations then stay in
// float32, rounded to the values that 8 bits can hold, so that its other kernels and fusions serve as they are.

#include <cmath>

#include "fused/elementwise.hpp"
#include "fused/rules/claims.hpp"
#include "fused/rules/quantized_operand.hpp"
#include "ops/evaluate.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"

namespace tindra::fused {
namespace {

using namespace pattern;

// QLinearConv and QLinearMatMul as the float operator between DequantizeLinear and QuantizeLinear. That of two
// activations stays a product of integers, which may wrap around, and so runs as one at any depth.
void spell_out_qlinear(Rewrite& r) {
  const Graph& graph = r.graph();
  const Node& node = r.root();
  const bool convolves = node.is("QLinearConv");
  const auto operand_at = [&](ValueId values, int scale) {
    return QuantizedOperand{values, node.input(scale), node.input(scale + 1)};
  };
  const QuantizedOperand x = operand_at(node.input(0), 1);
  const QuantizedOperand w = operand_at(node.input(3), 4);
  const QuantizedOperand y = operand_at(node.output(), 6);
  const ValueId bias = node.input(8);
  const bool has_weights = is_byte_weight(graph, w, convolves ? 0 : 1) && graph.constant(x.scale) &&
                           r.shape(w.scale) == r.shape(w.zero_point) && (convolves || r.shape(w.values).size() == 2);
  if (!is_per_tensor_byte(graph, x) || !is_per_tensor_byte(graph, y) ||
      !(has_weights || (!convolves && is_per_tensor_byte(graph, w))) ||
      (bias != ValueId::kNone && !graph.constant(bias)))
    return;

  if (!convolves && !r.graph().constant(w.values) && r.shape(w.values).size() >= 2) {
    const ValueId sums = r.add("MatMulInteger", {x.values, w.values, x.zero_point, w.zero_point});
    const ValueId floats = r.add("Cast", {sums}, {{"to", static_cast<std::int64_t>(DType::kFloat32)}});
    const ValueId scale = graph.constant(x.scale) && graph.constant(w.scale)
                              ? r.add_constant(Tensor::of<float>({}, {*graph.constant(x.scale).data<float>() *
                                                                      *graph.constant(w.scale).data<float>()}))
                              : r.add("Mul", {x.scale, w.scale});
    return r.replace_root(r.add("QuantizeLinear", {r.add("Mul", {floats, scale}), y.scale, y.zero_point}));
  }
  const auto dequantized = [&](const QuantizedOperand& operand) {
    return r.add(onnx_operators().type("", "DequantizeLinear", kNewestOpset),
                 {operand.values, operand.scale, operand.zero_point}, {{"axis", std::int64_t{convolves ? 0 : 1}}});
  };
  std::vector<ValueId> inputs = {dequantized(x), dequantized(w)};
  if (bias != ValueId::kNone) {
    std::vector<double> values = to_doubles(graph.constant(bias));
    const std::span<const float> scales = graph.constant(w.scale).values<float>();
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] *= scales[i % scales.size()] * *graph.constant(x.scale).data<float>();
    inputs.push_back(r.add_constant(convert(Tensor::of({std::ssize(values)}, values), DType::kFloat32)));
  }
  const ValueId product = r.add(convolves ? "Conv" : "MatMul", std::move(inputs), node.attributes);
  r.replace_root(r.add("QuantizeLinear", {product, y.scale, y.zero_point}));
}

// Whether the node captured as "q" turns float32 into bytes by one constant and positive scale.
bool has_fixed_grid(const Match& m) {
  const Node& node = m.node("q");
  const std::optional<double> scale = scalar_of(m.graph(), node.input(1));
  return m.graph().info(node.input(0)).type == DType::kFloat32 && !node.attributes.has("precision") && scale &&
         *scale > 0 && std::isfinite(*scale) && is_per_tensor_byte(m.graph(), {m["q"], node.input(1), node.input(2)});
}

// Quantising keeps the order of values.
void pool_before_quantizing(Rewrite& r) {
  if (r.root().outputs.size() != 1) return;
  const Node& quantize = r.node("q");
  r.replace_root(add_like(r, quantize, add_like(r, r.root(), quantize.input(0))));
}

void snap_to_grid(Rewrite& r) {
  const auto parameter = [&](const Node& node, int slot) {
    return node.input(slot) == ValueId::kNone ? 0 : scalar_of(r.graph(), node.input(slot)).value_or(NAN);
  };
  const double scale = parameter(r.root(), 1);
  const double zero_point = parameter(r.root(), 2);
  if (scale != parameter(r.node("q"), 1) || zero_point != parameter(r.node("q"), 2)) return;
  const double lowest = (r.info("q").type == DType::kInt8 ? -128 : 0) - zero_point;
  const kernels::Unary snap{kernels::UnaryOp::kSnap, static_cast<float>(scale), static_cast<float>(lowest)};
  r.replace_root(add(r, Elementwise::of(snap, r.node("q").input(0))));
}

// Simplification left these for a product or a look-up that has not taken them.
void dequantize_weights(Rewrite& r) {
  const std::vector<Tensor> inputs = {r.constant("values"), r.constant("scale"), r.constant("zero")};
  const std::span given = std::span(inputs).first(r.root().inputs.size());
  r.replace_root(r.add_constant(evaluate_node(r.root(), given, {r.options().threads})[0], r.result()));
}

}  // namespace

std::vector<Rule> quantized_operator_rules(const Claims& claims) {
  const Claims::Condition is_wanted = claims.on_data();
  return {
      {"cpu-quantization", op("QLinearConv") | op("QLinearMatMul"), is_wanted, spell_out_qlinear},
      {"cpu-quantization", op("MaxPool", {op("QuantizeLinear").named("q")}),
       [=, &claims](const Match& m) { return !claims.options().has_byte_kernels && is_wanted(m) && has_fixed_grid(m); },
       pool_before_quantizing},
  };
}

std::vector<Rule> dequantization_rules(const Claims& claims) {
  const auto allowed = [&claims](const Match& m) { return claims.may_take(m.graph(), m.root()); };
  const Pattern quantized = op("QuantizeLinear").shared().named("q");
  return {
      {"cpu-quantization", op("DequantizeLinear", {quantized, scalar(), optional(any())}),
       [=, &claims](const Match& m) {
         return !claims.options().has_byte_kernels && allowed(m) && has_fixed_grid(m) &&
                m.node("q").is_excluded == m.root().is_excluded && !claims.follows_from_shapes(m.result());
       },
       snap_to_grid},
  };
}

std::vector<Rule> leftover_weight_rules(const Claims& claims) {
  return {{"cpu-quantization",
           op("DequantizeLinear", {constant("values"), constant("scale"), optional(constant("zero"))}),
           [&claims](const Match& m) { return claims.may_take(m.graph(), m.root()); }, dequantize_weights}};
}

}  // namespace tindra::fused
