#include "tools/quantize/editor.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/registry.hpp"
#include "tools/quantize/layers.hpp"

namespace tindra::quantizing {
namespace {

constexpr int kOpsetOfScalesByChannel = 13;

}  // namespace

Editor::Editor(const Model& original, Purpose purpose)
    : original_(original.graph), model_(original.clone()), purpose_(purpose), opset_(opset_of(original)) {}

ValueId Editor::value(std::string_view suffix) { return graph().add_value(fmt::format("{}_{}", stem_, suffix)); }

ValueId Editor::constant(Tensor tensor, std::string_view suffix) {
  return graph().add_constant(std::move(tensor), fmt::format("{}_{}", stem_, suffix));
}

ValueId Editor::add_node(std::string_view domain, std::string_view op, std::vector<ValueId> inputs,
                         Attributes attributes, ValueId result) {
  if (result == ValueId::kNone) result = value(op);
  if (!domain.empty()) model_.metadata.opsets.emplace(domain, 1);
  graph().add_node(onnx_operators().type(domain, op, domain.empty() ? opset_ : 1), std::move(inputs), {result},
                   std::move(attributes), fmt::format("{}_{}", stem_, op));
  return result;
}

ValueId Editor::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes, ValueId result) {
  return add_node("", op, std::move(inputs), std::move(attributes), result);
}

ValueId Editor::add_contrib(std::string_view op, std::vector<ValueId> inputs, Attributes attributes, ValueId result) {
  return add_node(kContribDomain, op, std::move(inputs), std::move(attributes), result);
}

ValueId Editor::cast(ValueId input, DType type, ValueId result) {
  return add("Cast", {input}, {{"to", static_cast<std::int64_t>(type)}}, result);
}

// onnxruntime's own pair of operators takes a scale for each channel in any opset.
std::string_view Editor::quantization_domain() const { return opset_ < kOpsetOfScalesByChannel ? kContribDomain : ""; }

ValueId Editor::dequantize(std::vector<ValueId> inputs, std::int64_t axis) {
  return add_node(quantization_domain(), "DequantizeLinear", std::move(inputs), {{"axis", axis}}, ValueId::kNone);
}

ValueId Editor::round_to_grid(ValueId input, Grid grid, ValueId result) {
  const ValueId scale = constant(Tensor::of<float>({}, {grid.scale}), "scale");
  const ValueId zero = constant(Tensor::of<std::uint8_t>({}, {grid.zero_point}), "zero");
  const ValueId bytes = add_node(quantization_domain(), "QuantizeLinear", {input, scale, zero}, {}, value("bytes"));
  return add_node(quantization_domain(), "DequantizeLinear", {bytes, scale, zero}, {}, result);
}

ValueId Editor::remove(NodeId id) {
  graph().remove_node(id);
  return original_.node(id).output();
}

ValueId Editor::detach(ValueId id, std::string_view suffix) {
  const ValueList& outputs = graph().producer(id)->outputs;
  const ValueId stand_in = value(suffix);
  graph().set_output(graph().value(id).producer, static_cast<int>(std::ranges::find(outputs, id) - outputs.begin()),
                     stand_in);
  return stand_in;
}

Model Editor::finish() {
  graph().remove_dead_code();
  return std::move(model_);
}

}  // namespace tindra::quantizing
