#include "ops/validate.hpp"

#include <map>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "ops/remedies.hpp"

namespace tindra {
namespace {

using Complaint = FunctionRef<void(const std::string&)>;

std::string describe_allowed_count(const Signature::Operands& operands) {
  if (operands.is_variadic) return fmt::format("at least {}", operands.fewest);
  if (std::ssize(operands.list) == operands.fewest) return std::to_string(operands.fewest);
  return fmt::format("{} to {}", operands.fewest, operands.list.size());
}

void check_operands(const OpType& op, std::string_view role, std::span<const ValueId> values,
                    const Signature::Operands& operands, Complaint report) {
  if (std::ssize(values) < operands.fewest || (!operands.is_variadic && values.size() > operands.list.size())) {
    return report(fmt::format("it has {} {}{}, but in opset {} the operator has {}", values.size(), role,
                              values.size() == 1 ? "" : "s", op.opset, describe_allowed_count(operands)));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != ValueId::kNone) continue;
    const bool repeats = operands.is_variadic && i + 1 >= operands.list.size();
    const Signature::Operand& operand = repeats ? operands.list.back() : operands.list[i];
    // A node may drop any of a list of results, but cannot compute with a hole among its inputs.
    if (operand.is_optional || (repeats && role == "output")) continue;
    report(fmt::format("its {} {} ('{}') is omitted, but is not optional", role, i, operand.name));
  }
}

void check_attributes(const Node& node, const Signature& signature, Complaint report) {
  for (const Attribute& attribute : node.attributes) {
    const Signature::AttributeRule* rule = signature.find_attribute(attribute.name);
    const auto type = static_cast<AttributeType>(attribute.value.index());
    if (rule == nullptr) {
      if (attribute.name.starts_with("__")) continue;  // ONNX leaves these to tools.
      report(fmt::format("the operator has no attribute '{}' in opset {}", printable(attribute.name), node.op->opset));
    } else if (type != rule->type) {
      report(
          fmt::format("the attribute '{}' must have type {}, not {}", rule->name, name_of(rule->type), name_of(type)));
    }
  }
  for (const Signature::AttributeRule& rule : signature.attributes) {
    if (rule.is_required && !node.attributes.has(rule.name)) {
      report(fmt::format("the required attribute '{}' is missing", rule.name));
    }
  }
}

void refuse_unsupported_operators(const Graph& graph) {
  const std::vector<UnsupportedOperator> unsupported = find_unsupported_operators(graph);
  if (unsupported.empty()) return;
  const Remedy remedy = remedy_for(unsupported);
  throw Error(
      ErrorCode::kUnsupported,
      fmt::format("the model uses {} unsupported operator{}: {}", unsupported.size(),
                  unsupported.size() == 1 ? "" : "s",
                  join(unsupported, "; ", [](const UnsupportedOperator& op) { return to_string(op); })),
      fmt::format("{}{}", remedy.advice,
                  remedy.may_be_cut_off ? ". `tindra check` shows how to cut them off, if they lie at its ends" : ""));
}

}  // namespace

void for_each_node(const Graph& graph, FunctionRef<void(const Graph&, const Node&)> visit) {
  for (std::size_t i = 0; i < graph.node_id_limit(); ++i) {
    const Node& node = graph.node(static_cast<NodeId>(i));
    if (!node.op) continue;
    visit(graph, node);
    for (const Attribute& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) for_each_node(**body, visit);
    }
  }
}

void check_signature(const Node& node, const Signature& signature, Complaint report) {
  check_operands(*node.op, "input", std::span(node.inputs).first(node.input_count()), signature.inputs, report);
  check_operands(*node.op, "output", node.outputs, signature.outputs, report);
  check_attributes(node, signature, report);
}

std::vector<UnsupportedOperator> find_unsupported_operators(const Graph& graph) {
  std::vector<UnsupportedOperator> found;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> positions;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    const OpType& op = *node.op;
    if (op.def != nullptr) return;
    const auto [position, is_new] = positions.try_emplace({op.domain, op.name}, found.size());
    if (is_new) found.push_back({op.domain, op.name, op.opset, 0, std::string(label_of(owner, node))});
    ++found[position->second].count;
  });
  return found;
}

std::string to_string(const UnsupportedOperator& op) {
  return fmt::format(
      "{} (domain {}, opset {}, {} '{}')", printable(op.name), op.domain.empty() ? "ai.onnx" : printable(op.domain),
      op.opset, op.count == 1 ? "1 node," : fmt::format("{} nodes, the first", op.count), printable(op.first_node));
}

void require_runnable(const Graph& graph) {
  std::unordered_map<const OpType*, const Signature*> signatures;  // Spares each node the shared cache's lock.
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (node.op->def == nullptr) refuse_unsupported_operators(graph);
    const Signature*& signature = signatures[node.op.get()];
    if (signature == nullptr) signature = &signature_of(*node.op->def, node.op->opset);
    check_signature(node, *signature, [&](const std::string& fault) {
      refuse_unsupported_operators(graph);  // They matter more, and may come later.
      fail(ErrorCode::kInvalidModel, "{}: {}", describe(owner, node), fault);
    });
  });
}

}  // namespace tindra
