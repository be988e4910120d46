#include "tools/check/cut.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ops/op.hpp"
#include "ops/validate.hpp"

namespace tindra {
namespace {

bool is_layer(const Node& node) { return node.op->def != nullptr && node.op->def->flops != nullptr; }

bool is_supported(const Node& node) {
  return node.op->def != nullptr && std::ranges::all_of(node.attributes, [](const Attribute& attribute) {
           const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value);
           return body == nullptr || find_unsupported_operators(**body).empty();
         });
}

class CutFinder {
 public:
  explicit CutFinder(const Graph& graph) : graph_(graph), order_(graph.sorted_nodes()), marks_(graph.value_id_limit()) {
    for (const NodeId id : order_ | std::views::reverse) {
      const Node& node = graph_.node(id);
      if (is_layer(node) || any(node.outputs, &Marks::feeds_layer)) mark(node.inputs, &Marks::feeds_layer);
    }
    for (const NodeId id : order_) mark_outputs(graph_.node(id));
  }

  std::optional<SupportedPart> find() {
    for (const GraphPort& port : graph_.outputs()) keep_as_output(port.value);
    for (const NodeId id : order_) {
      const Node& node = graph_.node(id);
      if (!any(node.outputs, &Marks::is_past_end)) continue;
      for (const ValueId input : node.inputs) keep_as_output(input);
    }
    if (outputs_.empty()) return std::nullopt;
    for (const NodeId id : order_ | std::views::reverse) {
      if (!keep_inputs_of(graph_.node(id))) return std::nullopt;
    }
    for (const GraphPort& port : graph_.inputs()) {
      if (!port.fallback && marks_[index_of(port.value)].is_needed) inputs_.push_back(port.value);
    }
    // The lists of `extract` are separated by commas.
    const auto has_comma = [&](ValueId id) { return graph_.value(id).name.find(',') != std::string_view::npos; };
    if (std::ranges::any_of(inputs_, has_comma) || std::ranges::any_of(outputs_, has_comma)) return std::nullopt;
    return SupportedPart{names_of(inputs_), names_of(outputs_)};
  }

 private:
  struct Marks {
    bool feeds_layer = false;
    bool follows_layer = false;
    bool is_past_end = false;    // It follows from an unsupported node that feeds no layer.
    bool is_uncomputed = false;  // The part cannot compute it, so it has to be fed.
    bool is_unfeedable = false;  // Nor can it be fed, for lack of a type.
    bool is_needed = false;
  };

  bool any(std::span<const ValueId> values, bool Marks::* which) const {
    return std::ranges::any_of(values, [&](ValueId id) { return id != ValueId::kNone && marks_[index_of(id)].*which; });
  }

  void mark(std::span<const ValueId> values, bool Marks::* which) {
    for (const ValueId id : values) {
      if (id != ValueId::kNone) marks_[index_of(id)].*which = true;
    }
  }

  void mark_outputs(const Node& node) {
    if (is_layer(node) || any(node.inputs, &Marks::follows_layer)) mark(node.outputs, &Marks::follows_layer);
    if (any(node.inputs, &Marks::is_past_end) || (!is_supported(node) && !any(node.outputs, &Marks::feeds_layer)))
      mark(node.outputs, &Marks::is_past_end);
    if (is_supported(node) && !any(node.inputs, &Marks::is_unfeedable)) return;
    mark(node.outputs, &Marks::is_uncomputed);
    for (const ValueId id : node.outputs) {
      if (id != ValueId::kNone && !graph_.declared_types.contains(id)) marks_[index_of(id)].is_unfeedable = true;
    }
  }

  void keep_as_output(ValueId id) {
    if (id == ValueId::kNone) return;
    Marks& marks = marks_[index_of(id)];
    if (marks.follows_layer && !marks.is_past_end && !std::exchange(marks.is_needed, true)) outputs_.push_back(id);
  }

  // False if the part would lose a layer, or need an input without a type.
  bool keep_inputs_of(const Node& node) {
    if (!any(node.outputs, &Marks::is_needed)) return true;
    if (!any(node.outputs, &Marks::is_uncomputed)) {
      mark(node.inputs, &Marks::is_needed);
      return true;
    }
    for (const ValueId id : node.outputs) {
      if (id == ValueId::kNone || !marks_[index_of(id)].is_needed) continue;
      if (marks_[index_of(id)].follows_layer || marks_[index_of(id)].is_unfeedable) return false;
      inputs_.push_back(id);
    }
    return true;
  }

  std::vector<std::string> names_of(std::span<const ValueId> values) const {
    std::vector<std::string> names;
    for (const ValueId id : values) names.emplace_back(graph_.value(id).name);
    return names;
  }

  const Graph& graph_;
  std::vector<NodeId> order_;
  std::vector<Marks> marks_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
};

}  // namespace

std::optional<SupportedPart> find_supported_part(const Graph& graph) { return CutFinder(graph).find(); }

}  // namespace tindra
