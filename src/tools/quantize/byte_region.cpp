#include "tools/quantize/byte_region.hpp"

#include <algorithm>
#include <ranges>

#include "ops/op.hpp"

namespace tindra::quantizing {
namespace {

bool keeps_grid(const Node& node) {
  if (!node.op->domain.empty() || node.outputs.size() != 1) return false;
  return node.is("MaxPool") || node.is("Transpose") || node.op->def->has(kReshapes) ||
         (node.is("Resize") && node.attributes.get_string("mode") == "nearest");
}

// Those for which runtimes have 8-bit kernels.
bool can_carry_bytes(const Node& node) {
  return keeps_grid(node) || node.is("Add") || node.is("Concat") || node.is("GlobalAveragePool") ||
         (node.is("AveragePool") && !needs_float_pool(node));
}

// The node's result, after the Relu or Clip that alone reads it.
ValueId activated_result(const Graph& graph, const Node& node) {
  const Value& result = graph.value(node.output());
  if (keeps_grid(node) || result.uses.size() != 1 || result.is_output()) return node.output();
  const Node& reader = graph.node(result.uses.front().node);
  return (reader.is("Relu") || reader.is("Clip")) && reader.input(0) == node.output() ? reader.output() : node.output();
}

std::span<const ValueId> activations_of(const Node& node) {
  return std::span(node.inputs).first(activation_count(node));
}

}  // namespace

bool needs_float_pool(const Node& node) {
  const Attributes& attributes = node.attributes;
  return node.is("AveragePool") && (attributes.has("dilations") || (attributes.get_int("ceil_mode", 0) != 0 &&
                                                                    attributes.get_int("count_include_pad", 0) != 0));
}

int activation_count(const Node& reader) { return reader.is("Add") || reader.is("Concat") ? reader.input_count() : 1; }

ByteRegion find_byte_region(const Graph& graph, const std::vector<Layer>& layers, const Forms& forms) {
  std::set<NodeId> products;
  std::set<ValueId> wanted;     // As bytes, by a static layer or on the way to one.
  std::set<ValueId> available;  // As bytes, without any further rounding.
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (forms[i] != Form::kStatic) continue;
    for (const WeightUse& use : layers[i].uses) {
      products.insert(use.node);
      wanted.insert(graph.node(use.node).input(0));
      if (use.role == Role::kConvolves) available.insert(graph.node(use.node).input(0));
    }
  }
  const std::vector<NodeId> order = products.empty() ? std::vector<NodeId>() : graph.sorted_nodes();
  const auto leads_to_layer = [&](const Node& node) {
    return can_carry_bytes(node) && node.output() != ValueId::kNone && wanted.contains(activated_result(graph, node));
  };
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph.node(id);
    if (leads_to_layer(node)) wanted.insert(activations_of(node).begin(), activations_of(node).end());
  }

  ByteRegion region;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const bool carries = leads_to_layer(node) && !graph.value(activated_result(graph, node)).is_output() &&
                         std::ranges::all_of(activations_of(node), [&](ValueId x) { return available.contains(x); });
    if (!carries && !products.contains(id)) continue;
    region.readers.push_back(id);
    // onnxruntime convolves in 8 bits only if the result is rounded too. A product may give floats.
    const ValueId result = activated_result(graph, node);
    if (!carries && (!node.is("Conv") || graph.value(result).is_output())) continue;
    region.made.insert(result);
    available.insert(result);
  }
  return region;
}

void share_grids(const Graph& graph, const ByteRegion& region, std::map<ValueId, Grid>& grids) {
  for (const NodeId id : std::views::reverse(region.readers)) {
    const Node& node = graph.node(id);
    if (!node.is("Concat")) continue;
    for (const ValueId part : node.inputs) {
      if (graph.value(part).uses.size() == 1) grids[part] = grids.at(activated_result(graph, node));
    }
  }
  for (const NodeId id : region.readers) {
    const Node& node = graph.node(id);
    if (keeps_grid(node)) grids[node.output()] = grids.at(node.input(0));
  }
}

}  // namespace tindra::quantizing
