#include "tools/verify/expanded_values.hpp"

#include <algorithm>
#include <array>

#include "ops/evaluate.hpp"
#include "ops/expansion.hpp"
#include "ops/quantization.hpp"
#include "ops/registry.hpp"

namespace tindra {

ExpandedValues::ExpandedValues(const Graph& graph) {
  const auto has_expansion = [&](NodeId id) {
    const OpDef* def = graph.node(id).op->def;
    return def != nullptr && def->expand != nullptr && def->has(kAcceptsUnknownRank);
  };
  if (std::ranges::none_of(graph.nodes(), has_expansion)) return;
  expanded_ = graph.clone();
  for (const NodeId id : graph.nodes()) {
    if (has_expansion(id)) Expansion::replace(expanded_, id, {});
  }
  const auto is_of_file = [&](ValueId id) { return index_of(id) < graph.value_id_limit(); };
  const std::shared_ptr<const OpType> quantize = onnx_operators().type("", "QuantizeLinear", kNewestOpset);
  for (const NodeId id : expanded_.nodes()) {
    const Node& node = expanded_.node(id);
    const Quantization quantization = quantization_of(node);
    if (!quantization.only_quantizes() && !quantization.only_dequantizes()) continue;
    const ValueId floats = quantization.rounds_result ? node.input(0) : node.output();
    const ValueId numbers = quantization.rounds_result ? node.output() : node.input(0);
    const bool has_one_grid = expanded_.constant(node.input(1)).size() == 1 && expanded_.constant(node.input(2));
    if (floats == ValueId::kNone || is_of_file(floats) || !is_of_file(numbers) || !has_one_grid) continue;
    const NodeId added = expanded_.add_node(quantize, {floats, node.input(1), node.input(2)}, {expanded_.add_value()});
    by_name_.emplace(expanded_.value(floats).name, Quantizer{added, numbers});
  }
}

std::optional<std::pair<ValueId, Tensor>> ExpandedValues::quantized(std::string_view name, const Tensor& floats) const {
  const auto entry = by_name_.find(name);
  if (entry == by_name_.end() || floats.type() != DType::kFloat32) return std::nullopt;
  const Node& node = expanded_.node(entry->second.node);
  const std::array arguments = {floats, expanded_.constant(node.input(1)), expanded_.constant(node.input(2))};
  return std::pair(entry->second.file_value, evaluate_node(node, arguments).front());
}

}  // namespace tindra
