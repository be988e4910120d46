#include "passes/subgraphs.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/evaluate.hpp"
#include "passes/edits.hpp"

namespace tindra {
namespace {

// Each graph has its own symbols, so a subgraph sees a dynamic size only as some size, equal to itself.
class SizeTranslator {
 public:
  explicit SizeTranslator(SymPool& inner) : inner_(inner) {}

  TensorInfo translate(const TensorInfo& outer) {
    TensorInfo info{.type = outer.type, .shape = outer.shape};
    if (!info.shape) return info;
    for (Sym& size : *info.shape) {
      if (size.is_constant()) continue;
      const auto [entry, is_new] = sizes_.try_emplace(size.expr());
      if (is_new || !size.is_known()) entry->second = inner_.data_dependent_dimension();
      size = entry->second;
    }
    return info;
  }

 private:
  SymPool& inner_;
  std::unordered_map<const SymExpr*, Sym> sizes_;
};

// A loop's variables may change shape, whatever the body declares, so only what can be proved of them counts.
std::vector<TensorInfo> proven_body_inputs(const Graph& graph, const Node& node) {
  if (node.op->def->body_inputs == nullptr) return {};
  try {
    const std::vector<const TensorInfo*> inputs = input_infos(graph, node);
    return node.op->def->body_inputs(InferContext(node, inputs, {}));
  } catch (const Error&) {
    return {};  // The node's shape rule tells of the fault.
  }
}

void describe_surroundings(Graph& body, const Graph& graph, std::span<const TensorInfo> arguments,
                           std::span<const ValueId> captured, std::size_t most_copied_bytes) {
  SizeTranslator sizes(body.symbols());
  for (std::size_t i = 0; i < body.inputs().size(); ++i) {
    const GraphPort& port = body.inputs()[i];
    TensorInfo info = i < arguments.size() ? sizes.translate(arguments[i]) : TensorInfo();
    if (info.type == DType::kUnknown) info.type = port.type.outermost();
    body.set_info(port.value, std::move(info));
  }
  for (std::size_t i = 0; i < captured.size(); ++i) {
    const TensorInfo& outer = graph.info(captured[i]);
    body.set_info(body.captures()[i], sizes.translate(outer));
    if (outer.constant && outer.constant.byte_size() <= most_copied_bytes) {
      body.replace_uses(body.captures()[i], body.add_constant(outer.constant));
    }
  }
}

// Attributes may share a graph with those of other nodes, such as other calls of one function.
void own_subgraphs(Node& node) {
  for (Attribute& attribute : node.attributes) {
    auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value);
    if (body != nullptr && body->use_count() > 1) *body = std::make_shared<Graph>((*body)->clone());
  }
}

}  // namespace

std::span<const ValueId> captured_by(const Node& node, const Graph& body) {
  std::span<const ValueId> rest = std::span(node.inputs).subspan(node.input_count());
  for (const Attribute& attribute : node.attributes) {
    const auto* other = std::get_if<std::shared_ptr<Graph>>(&attribute.value);
    if (other == nullptr) continue;
    if (other->get() == &body) break;
    rest = rest.subspan((*other)->captures().size());
  }
  return rest.first(body.captures().size());
}

bool has_subgraphs(const Node& node) {
  return std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
    return std::holds_alternative<std::shared_ptr<Graph>>(attribute.value);
  });
}

NodeId edit_subgraphs(Graph& graph, NodeId id, std::size_t most_copied_bytes, FunctionRef<void(Graph&)> edit) {
  Node& node = graph.node(id);
  own_subgraphs(node);
  const std::vector<TensorInfo> arguments = proven_body_inputs(graph, node);
  std::vector<ValueId> inputs(node.inputs.begin(), node.inputs.begin() + node.input_count());
  std::span<const ValueId> rest = std::span(node.inputs).subspan(node.input_count());
  for (Attribute& attribute : node.attributes) {
    if (!std::holds_alternative<std::shared_ptr<Graph>>(attribute.value)) continue;
    Graph& body = *std::get<std::shared_ptr<Graph>>(attribute.value);
    const std::span<const ValueId> captured = rest.first(body.captures().size());
    rest = rest.subspan(captured.size());
    describe_surroundings(body, graph, arguments, captured, most_copied_bytes);
    edit(body);
    std::vector<ValueId> still_read;
    for (std::size_t i = 0; i < captured.size(); ++i) {
      if (is_unread(body, body.captures()[i])) continue;
      still_read.push_back(body.captures()[i]);
      inputs.push_back(captured[i]);
    }
    body.set_captures(std::move(still_read));
  }
  if (inputs.size() == node.inputs.size()) return id;

  const int capture_count = static_cast<int>(inputs.size()) - node.input_count();
  Node old = node;
  graph.remove_node(id);
  const NodeId added =
      graph.add_node(old.op, std::move(inputs), old.outputs, std::move(old.attributes), old.name, capture_count);
  graph.node(added).absorbed = std::move(old.absorbed);
  return added;
}

std::optional<std::vector<NodeId>> inline_taken_branch(Graph& graph, NodeId id) {
  Node& node = graph.node(id);
  const Tensor& condition = graph.constant(node.input(0));
  if (!node.is("If") || condition.type() != DType::kBool || condition.size() != 1) return std::nullopt;
  own_subgraphs(node);
  const Graph& body = node.attributes.get_graph(condition.bytes()[0] != std::byte{0} ? "then_branch" : "else_branch");
  if (!body.inputs().empty() || body.outputs().size() != node.outputs.size()) return std::nullopt;

  std::vector<ValueId> copies(body.value_id_limit(), ValueId::kNone);
  const std::span<const ValueId> captured = captured_by(node, body);
  for (std::size_t i = 0; i < captured.size(); ++i) copies[index_of(body.captures()[i])] = captured[i];
  const auto copy_of = [&](ValueId inner) {
    if (inner == ValueId::kNone) return inner;
    ValueId& copy = copies[index_of(inner)];
    if (copy != ValueId::kNone) return copy;
    const bool is_constant = body.constant(inner) && body.producer(inner) == nullptr;
    const std::string_view name = body.value(inner).name;
    return copy = is_constant ? graph.add_constant(body.constant(inner), name) : graph.add_value(name);
  };
  const auto copies_of = [&](std::vector<ValueId> values) {
    std::ranges::transform(values, values.begin(), copy_of);
    return values;
  };

  std::vector<NodeId> added;
  for (const NodeId inner : body.sorted_nodes()) {
    const Node& original = body.node(inner);
    added.push_back(graph.add_node(original.op, copies_of(original.inputs), copies_of(original.outputs),
                                   original.attributes, original.name, original.capture_count));
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != ValueId::kNone) graph.replace_uses(node.outputs[i], copy_of(body.outputs()[i].value));
  }
  graph.remove_node(id);
  return added;
}

}  // namespace tindra
