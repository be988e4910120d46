// What only moves or selects elements after a DequantizeLinear does so to the bytes instead. The DequantizeLinear then
// stands next to the product or the QuantizeLinear that can take it in.

#include <cmath>

#include "fused/rules/claims.hpp"
#include "fused/rules/quantized_operand.hpp"
#include "passes/operands.hpp"

namespace tindra::fused {
namespace {

void dequantize_after_movement(Rewrite& r, const Claims& claims) {
  const Graph& graph = r.graph();
  const Node& dequantize = r.root();
  const ValueId bytes = dequantize.input(0);
  // A maximum needs the order of the values kept.
  const std::optional<double> scale = scalar_of(graph, dequantize.input(1));
  if (graph.constant(bytes) || !is_per_tensor_byte(graph, {bytes, dequantize.input(1), dequantize.input(2)}) ||
      !scale || *scale <= 0 || !std::isfinite(*scale))
    return;
  for (const Use use : graph.value(r.result()).uses) {
    const Node& movement = graph.node(use.node);
    if (use.slot != 0 || !claims.may_take(graph, movement) || !selects_from_first_input(graph, movement)) continue;
    std::vector<ValueId> inputs = movement.inputs;
    inputs[0] = bytes;
    if (movement.is("Pad")) {
      inputs.resize(std::max<std::size_t>(inputs.size(), 3));
      inputs[2] = dequantize.input(2);
    }
    const std::vector<ValueId> moved = r.add_with_outputs(static_cast<int>(movement.outputs.size()), movement.op,
                                                          std::move(inputs), movement.attributes);
    r.claim(use.node);
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (movement.outputs[i] != ValueId::kNone) r.replace(movement.outputs[i], add_like(r, dequantize, moved[i]));
    }
    if (r.sole_reader(r.result()) == NodeId::kNone) r.replace_root(add_like(r, dequantize, bytes));
    return;
  }
}

}  // namespace

std::vector<Rule> byte_movement_rules(const Claims& claims) {
  return {{"move-bytes", pattern::op("DequantizeLinear"),
           [&claims, on_data = claims.on_float_data()](const Match& m) {
             return claims.options().has_byte_kernels && on_data(m);
           },
           [&claims](Rewrite& r) { dequantize_after_movement(r, claims); }}};
}

}  // namespace tindra::fused
