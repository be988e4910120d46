#include "passes/phases.hpp"

#include <algorithm>
#include <array>

#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// Null unless the value comes from this operator.
const Node* made_by(const Graph& graph, ValueId value, std::string_view op) {
  const Node* const node = graph.producer(value);
  return node != nullptr && node->is(op) ? node : nullptr;
}

bool is_literal_zero(const Graph& graph, ValueId value) {
  const Tensor* tensor = &graph.constant(value);
  if (const Node* const constant = made_by(graph, value, "Constant"))
    tensor = std::get_if<Tensor>(constant->attributes.find("value"));
  return tensor != nullptr && *tensor && tensor->size() == 1 && is_float(tensor->type()) && to_doubles(*tensor)[0] == 0;
}

bool is_part_of_spectrum(const Graph& graph, ValueId value) {
  constexpr std::array<std::string_view, 9> kSelecting = {"Cast",  "Gather",  "Identity",  "Reshape",  "Slice",
                                                          "Split", "Squeeze", "Transpose", "Unsqueeze"};
  constexpr int kLongestChain = 16;
  for (int step = 0; step < kLongestChain; ++step) {
    const Node* const node = graph.producer(value);
    if (node == nullptr) return false;
    if (node->is("STFT") || node->is("DFT")) return true;
    if (std::ranges::none_of(kSelecting, [&](std::string_view op) { return node->is(op); })) return false;
    value = node->input(0);
  }
  return false;
}

// Where(y > 0, atan(y / x) + pi, atan(y / x) - pi), for a y that is part of a spectrum.
bool chooses_half_plane_of_spectrum(const Graph& graph, const Node& where) {
  const Node* const above = made_by(graph, where.input(0), "Greater");
  const Node* const sum = made_by(graph, where.input(1), "Add");
  const Node* const difference = made_by(graph, where.input(2), "Sub");
  if (above == nullptr || sum == nullptr || difference == nullptr) return false;
  const Node* const atan = made_by(graph, difference->input(0), "Atan");
  const Node* const ratio = atan != nullptr ? made_by(graph, atan->input(0), "Div") : nullptr;
  return ratio != nullptr && std::ranges::count(sum->inputs, atan->output()) == 1 &&
         ratio->input(0) == above->input(0) && is_literal_zero(graph, above->input(1)) &&
         is_part_of_spectrum(graph, above->input(0));
}

}  // namespace

void restore_phases_of_spectra(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    Node& node = graph.node(id);
    for (Attribute& attribute : node.attributes) {
      if (auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) restore_phases_of_spectra(**body);
    }
    if (!node.is("Where") || !chooses_half_plane_of_spectrum(graph, node)) continue;
    // A node of its own, as others may read the comparison.
    const Node& above = *graph.producer(node.input(0));
    const ValueId not_below = graph.add_value(fmt::format("{}_or_equal", label_of(graph, above)));
    graph.add_node(onnx_operators().type("", "GreaterOrEqual", above.op->opset), above.inputs, {not_below});
    graph.set_input(id, 0, not_below);
  }
}

}  // namespace tindra
