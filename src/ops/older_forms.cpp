// What an expansion adds, in the terms of an opset that lacks the operator or its newest form.

#include <cmath>
#include <numbers>

#include "ops/expansion.hpp"
#include "ops/signature.hpp"
#include "tensor/convert.hpp"

namespace tindra {
namespace {

ValueId spelled_gelu(Expansion& e, ValueId x, bool approximates) {
  const auto times = [&](ValueId value, double factor) { return e.add("Mul", {value, e.number(factor)}); };
  ValueId curve = ValueId::kNone;
  if (approximates) {
    const ValueId bent = e.add("Add", {x, times(e.add("Mul", {e.add("Mul", {x, x}), x}), 0.044715)});
    curve = e.add("Tanh", {times(bent, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    curve = e.add("Erf", {e.add("Div", {x, e.number(std::numbers::sqrt2)})});
  }
  return times(e.add("Mul", {x, e.add("Add", {curve, e.number(1)})}), 0.5);
}

}  // namespace

std::vector<ValueId> Expansion::add_older_form(int count, std::string_view op, std::vector<ValueId> inputs,
                                               Attributes attributes) {
  const ValueId x = inputs.front();
  if (op == "Gelu") return {spelled_gelu(*this, x, attributes.has("approximate"))};
  if (op == "Swish") return {add("Mul", {x, add("Sigmoid", {add("Mul", {x, number(attributes.get_float("alpha"))})})})};
  if (op == "Shape" && !attributes.empty())
    return {add("Slice", {add("Shape", {x}), list({attributes.get_int("start")}), list({attributes.get_int("end")})})};

  std::shared_ptr<const OpType> older =
      onnx_operators().type("", op == "RMSNormalization" ? "SimplifiedLayerNormalization" : op, opset());
  TINDRA_REQUIRE(older->def != nullptr, kUnsupported, "opset {} has no {}", opset(), op);
  // The rule `standardize` goes on from here.
  if (older->def->has(kNonStandard)) return add_node(count, std::move(older), std::move(inputs), std::move(attributes));

  // Axes and bounds were attributes before they became inputs.
  const Signature& signature = signature_of(*older->def, opset());
  const Signature& newest = signature_of(*onnx_operators().find("", op, kNewestOpset), kNewestOpset);
  while (!signature.inputs.is_variadic && inputs.size() > signature.inputs.list.size()) {
    const Tensor& given = graph_.constant(inputs.back());
    const Signature::AttributeRule* rule = signature.find_attribute(newest.inputs.list[inputs.size() - 1].name);
    if (!given || rule == nullptr) break;
    attributes.set(rule->name, rule->type == AttributeType::kInts
                                   ? AttributeValue(to_int64s(given))
                                   : AttributeValue(static_cast<float>(to_doubles(given).front())));
    inputs.pop_back();
  }
  TINDRA_REQUIRE(opset_can_say(op, inputs.size(), attributes), kUnsupported, "opset {} lacks this form of {}", opset(),
                 op);
  return add_node(count, std::move(older), std::move(inputs), std::move(attributes));
}

}  // namespace tindra
