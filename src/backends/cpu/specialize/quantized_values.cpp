#include "backends/cpu/specialize/quantized_values.hpp"

#include <algorithm>
#include <array>

#include "fused/rules/quantized_operand.hpp"

namespace tindra::cpu {

using kernels::ByteGrid;

const Node* QuantizedValues::producer(ValueId value) const {
  if (value == ValueId::kNone || shape_values_.contains(value)) return nullptr;
  const Node* node = graph_.producer(value);
  return node != nullptr && own_.contains(graph_.value(value).producer) && is_inferred(graph_, *node) ? node : nullptr;
}

ByteGrid QuantizedValues::grid_of(const Node& node, ValueId bytes, ValueId floats) const {
  // Kernels divide one scale by another, which must neither overflow nor vanish.
  constexpr double kSmallestScale = 1e-15;
  const std::optional<double> scale = scalar_of(graph_, node.input(1));
  const std::optional<double> zero_point = node.input(2) != ValueId::kNone ? scalar_of(graph_, node.input(2)) : 0;
  if (!scale || !zero_point || !(*scale >= kSmallestScale) || *scale > 1 / kSmallestScale ||
      graph_.info(floats).type != DType::kFloat32 || node.attributes.has("precision") ||
      !fused::is_per_tensor_byte(graph_, {bytes, node.input(1), node.input(2)}))
    return {};
  return {graph_.info(bytes).type == DType::kInt8 ? ByteGrid::Kind::kSigned : ByteGrid::Kind::kUnsigned,
          static_cast<float>(*scale), static_cast<std::int32_t>(*zero_point)};
}

ByteGrid QuantizedValues::quantized_to(ValueId bytes) const {
  const Node* node = producer(bytes);
  return node != nullptr && node->is("QuantizeLinear") ? grid_of(*node, bytes, node->input(0)) : ByteGrid();
}

std::optional<QuantizedValues::Source> QuantizedValues::dequantized_from(ValueId floats) const {
  const Node* node = producer(floats);
  if (node == nullptr || !node->is("DequantizeLinear")) return std::nullopt;
  const ByteGrid grid = grid_of(*node, node->input(0), floats);
  return grid ? std::optional(Source{node->input(0), grid}) : std::nullopt;
}

const Node* claim_producer(Rewrite& r, const QuantizedValues& values, ValueId value) {
  const Node* node = r.sole_reader(value) != NodeId::kNone ? values.producer(value) : nullptr;
  if (node != nullptr) r.claim(r.graph().value(value).producer);
  return node;
}

void keep_bytes(Graph& graph, const OwnNodes& own, const RewriteOptions& options) {
  const auto converts = [&](NodeId id) {
    return graph.node(id).is("QuantizeLinear") || graph.node(id).is("DequantizeLinear");
  };
  if (std::ranges::none_of(graph.nodes(), converts)) return;
  const QuantizedValues values(graph, own);
  RuleCounts counts;
  constexpr std::array kByteStages = {byte_epilogue_rules, byte_chain_rules, lone_conversion_rules};
  apply_rules(graph, rule_sets(kByteStages, values), options, counts);
}

}  // namespace tindra::cpu
