#include "ops/expansion.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "ops/signature.hpp"
#include "tensor/convert.hpp"

namespace tindra {

bool Expansion::opset_can_say(std::string_view op, std::size_t inputs, const Attributes& attributes) const {
  // Expansions count on numpy's broadcasting.
  constexpr int kOldestOpset = 7;
  if (opset() < kOldestOpset || !is_standard_operator(op, opset())) return false;
  const Signature& signature = signature_of(*onnx_operators().find("", op, opset()), opset());
  return std::cmp_greater_equal(inputs, signature.inputs.fewest) &&
         (signature.inputs.is_variadic || inputs <= signature.inputs.list.size()) &&
         std::ranges::all_of(attributes,
                             [&](const Attribute& given) { return signature.find_attribute(given.name) != nullptr; });
}

void Expansion::require_opset(int opset) const {
  TINDRA_REQUIRE(!is_portable() || opset <= target_.opset, kUnsupported, "its standard form needs opset {}", opset);
}

ValueId Expansion::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  return add_with_outputs(1, op, std::move(inputs), std::move(attributes))[0];
}

ValueId Expansion::add_in(int opset, std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  TINDRA_REQUIRE(!target_.is_portable || opset == target_.opset, kUnsupported, "it needs {} of opset {}", op, opset);
  return add_node(1, onnx_operators().type("", op, opset), std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> Expansion::add_with_outputs(int count, std::string_view op, std::vector<ValueId> inputs,
                                                 Attributes attributes) {
  while (inputs.size() > 1 && inputs.back() == ValueId::kNone) inputs.pop_back();
  const bool fits = opset_can_say(op, inputs.size(), attributes);
  if (!fits && target_.is_portable) return add_older_form(count, op, std::move(inputs), std::move(attributes));
  return add_node(count, onnx_operators().type("", op, fits ? opset() : kNewestOpset), std::move(inputs),
                  std::move(attributes));
}

std::vector<ValueId> Expansion::add_node(int count, std::shared_ptr<const OpType> op, std::vector<ValueId> inputs,
                                         Attributes attributes) {
  const std::string name = fmt::format("{}/{}{}", label_of(graph_, node()), op->name, added_++);
  std::vector<ValueId> outputs = {graph_.add_value(name)};
  while (std::ssize(outputs) < count) outputs.push_back(graph_.add_value());
  last_ = graph_.add_node(std::move(op), std::move(inputs), outputs, std::move(attributes), name);
  return outputs;
}

DType Expansion::type(int i) const {
  const DType known = graph_.info(input(i)).type;
  TINDRA_REQUIRE(known != DType::kUnknown, kUnsupported, "the type of input {} is unknown", i);
  return known;
}

const SymShape& Expansion::shape(int i) const {
  const std::optional<SymShape>& known = graph_.info(input(i)).shape;
  if (!known) fail(ErrorCode::kUnsupported, "the rank of input {} is unknown", i);
  return *known;
}

ValueId Expansion::size(int i, int axis) {
  if (const std::optional<std::int64_t> known = shape(i)[axis].constant()) return list({*known});
  return add("Shape", {input(i)}, {{"start", std::int64_t{axis}}, {"end", std::int64_t{axis} + 1}});
}

ValueId Expansion::range(ValueId end) {
  const auto scalar = [&](std::int64_t value) { return constant(Tensor::of<std::int64_t>({}, {value})); };
  return add("Range", {scalar(0), add("Squeeze", {end}), scalar(1)});
}

void Expansion::set_output(int i, ValueId value) {
  if (has_output(i)) named_outputs_.emplace_back(i, value);
}

ValueId Expansion::number(double value) { return constant(convert(Tensor::of<double>({}, {value}), type(0))); }

ValueId Expansion::real_number(float number) {
  return constant(convert(Tensor::of<float>({}, {number}), target_.real_type));
}

void Expansion::replace(Graph& graph, NodeId id, const ExpansionTarget& target) {
  Expansion expansion(graph, id, target);
  const Node& node = graph.node(id);
  node.op->def->expand(expansion);
  const std::vector<ValueId> outputs = node.outputs;
  if (!node.name.empty()) graph.node(expansion.last_).name = node.name;
  graph.remove_node(id);
  for (const auto& [slot, value] : expansion.named_outputs_) {
    const NodeId producer = graph.value(value).producer;
    const ValueList& made = graph.node(producer).outputs;
    graph.replace_uses(value, outputs[slot]);
    graph.set_output(producer, static_cast<int>(std::ranges::find(made, value) - made.begin()), outputs[slot]);
  }
  if (!expansion.named_outputs_.empty()) return;
  for (int slot = 0; slot < std::ssize(outputs); ++slot) graph.set_output(expansion.last_, slot, outputs[slot]);
}

}  // namespace tindra
