#include <algorithm>

#include "backends/cpu/lower/lowering.hpp"
#include "ops/op.hpp"

namespace tindra::cpu {

Claims::Claims(const Graph& graph, std::span<const std::string> excluded_ops)
    : excluded_ops_(excluded_ops), from_shapes_(graph.value_id_limit(), false) {
  const auto is_known = [&](ValueId id) {
    return id == ValueId::kNone || graph.constant(id) || follows_from_shapes(id);
  };
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const OpDef& def = *node.op->def;
    if (!def.has(kReadsOnlyShapes) && (def.has(kRandom) || !std::ranges::all_of(node.inputs, is_known))) continue;
    for (const ValueId output : node.outputs) {
      if (output != ValueId::kNone) from_shapes_[index_of(output)] = true;
    }
  }
}

bool Claims::is_excluded(const Node& node) const {
  return node.op->domain.empty() && std::ranges::count(excluded_ops_, node.op->name) != 0;
}

bool Claims::may_take(const Graph& graph, const Node& node) const {
  return graph.info(node.output()).type == DType::kFloat32 && is_inferred(graph, node) && !is_excluded(node);
}

bool Claims::may_take_all(const Match& match) const {
  return std::ranges::all_of(match.matched_nodes(), [&](const Captures::MatchedNode& matched) {
    const Node& node = match.graph().node(matched.id);
    return node.is("IsNaN") || may_take(match.graph(), node);
  });
}

}  // namespace tindra::cpu
