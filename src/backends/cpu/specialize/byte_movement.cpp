// What only moves or selects elements between a DequantizeLinear and a QuantizeLinear does so to the bytes. The two
// then meet, and become a table or nothing.

#include <algorithm>

#include "backends/cpu/specialize/quantized_values.hpp"

namespace tindra::cpu {
namespace {

// Whether each element of its one result is one of input 0's, chosen by place or by order.
bool selects_elements(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.outputs.size() != 1) return false;
  if (node.is("MaxPool")) return attributes.get_ints("kernel_shape").size() <= 3;
  if (node.is("Resize") || node.is("Upsample")) {
    return attributes.get_string("mode") == "nearest" &&
           attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  const OpDef& def = *node.op->def;
  return (def.has(kReshapes) || def.has(kPassesElementsOn)) && !node.op->name.starts_with("Cast");
}

// Zeros are the zero point in bytes. Before opset 11, Pad takes only floats.
bool pads_with_zeros(const Graph& graph, const Node& node) {
  return node.is("Pad") && node.input_count() > 1 &&
         (node.input(2) == ValueId::kNone || scalar_of(graph, node.input(2)) == 0);
}

// The same conversion of another input.
ValueId converted_like(Rewrite& r, const Node& conversion, ValueId input) {
  std::vector<ValueId> inputs = conversion.inputs;
  inputs[0] = input;
  return r.add(conversion.op, std::move(inputs), conversion.attributes);
}

void quantize_parts(Rewrite& r, const QuantizedValues& values, const Node& concat) {
  if (std::ranges::none_of(concat.inputs, [&](ValueId part) { return values.dequantized_from(part).has_value(); }))
    return;
  std::vector<ValueId> parts = concat.inputs;
  for (ValueId& part : parts) part = converted_like(r, r.root(), part);
  r.replace_root(r.add(concat.op, std::move(parts), concat.attributes));
}

void move_bytes(Rewrite& r, const QuantizedValues& values) {
  const Node* movement = values.quantized_to(r.result()) ? claim_producer(r, values, r.root().input(0)) : nullptr;
  if (movement == nullptr) return;
  if (movement->is("Concat")) return quantize_parts(r, values, *movement);
  const auto source = values.dequantized_from(movement->input(0));
  if (!source) return;
  const Node& dequantize = *r.graph().producer(movement->input(0));
  std::vector<ValueId> inputs = movement->inputs;
  inputs[0] = source->bytes;
  if (pads_with_zeros(r.graph(), *movement)) {
    inputs.resize(std::max<std::size_t>(inputs.size(), 3));
    inputs[2] = dequantize.input(2);
  } else if (movement->is("Pad") || !selects_elements(*movement)) {
    return;
  }
  const ValueId moved = r.add(movement->op, std::move(inputs), movement->attributes);
  r.replace_root(converted_like(r, r.root(), converted_like(r, dequantize, moved)));
}

}  // namespace

std::vector<Rule> byte_movement_rules(const QuantizedValues& values) {
  return {{kByteRule, pattern::op("QuantizeLinear"), nullptr, [&values](Rewrite& r) { move_bytes(r, values); }}};
}

}  // namespace tindra::cpu
