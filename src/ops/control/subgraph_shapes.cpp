#include "ops/control/subgraph_shapes.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

const Graph* subgraph_in(const Attribute& attribute) {
  const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute.value);
  return graph != nullptr ? graph->get() : nullptr;
}

bool has_subgraphs(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [&](NodeId id) { return std::ranges::any_of(graph.node(id).attributes, subgraph_in); });
}

std::vector<TensorInfo> infer_if_valid(const Node& node, std::span<const TensorInfo* const> inputs) {
  try {
    return infer_node(node, inputs);
  } catch (const Error&) {
    return std::vector<TensorInfo>(node.outputs.size());
  }
}

bool says_the_same(const TensorInfo& a, const TensorInfo& b) {
  const auto same = [](Sym x, Sym y) { return x == y || (!x.is_known() && !y.is_known()); };
  return a.type == b.type && a.rank() == b.rank() &&
         std::ranges::equal(a.shape.value_or(SymShape()), b.shape.value_or(SymShape()), same);
}

}  // namespace

std::vector<TensorInfo> infer_subgraph(const Node& node, std::span<const TensorInfo* const> node_inputs,
                                       std::string_view attribute, std::vector<TensorInfo> graph_inputs) {
  const Graph& graph = node.attributes.get_graph(attribute);
  std::span<const TensorInfo* const> captured = node_inputs.subspan(node.input_count());
  for (const Attribute& earlier : node.attributes) {
    if (earlier.name == attribute) break;
    if (const Graph* other = subgraph_in(earlier)) captured = captured.subspan(other->captures().size());
  }
  std::vector<TensorInfo> table(graph.value_id_limit());
  for (std::size_t i = 0; i < graph_inputs.size(); ++i) {
    table[index_of(graph.inputs()[i].value)] = std::move(graph_inputs[i]);
  }
  for (std::size_t i = 0; i < graph.captures().size(); ++i) {
    if (captured[i] != nullptr) table[index_of(graph.captures()[i])] = *captured[i];
  }
  const auto known = [&](ValueId id) -> const TensorInfo* {
    if (id == ValueId::kNone) return nullptr;
    return graph.constant(id) ? &graph.info(id) : &table[index_of(id)];
  };

  for (const NodeId id : graph.sorted_nodes()) {
    const Node& inner = graph.node(id);
    std::vector<const TensorInfo*> inputs(inner.inputs.size());
    std::ranges::transform(inner.inputs, inputs.begin(), known);
    std::vector<TensorInfo> outputs = infer_if_valid(inner, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (inner.outputs[i] != ValueId::kNone) table[index_of(inner.outputs[i])] = std::move(outputs[i]);
    }
  }
  std::vector<TensorInfo> results;
  for (const GraphPort& port : graph.outputs()) {
    const TensorInfo* info = known(port.value);
    results.push_back(info != nullptr ? common_info(*info, *info) : TensorInfo());
  }
  return results;
}

Iterations infer_iterations(const Node& node, std::span<const TensorInfo* const> node_inputs,
                            std::vector<TensorInfo> graph_inputs, CarriedValues carried) {
  // Assume that the carried values stay as they start, and give up what an iteration disproves. Only innermost bodies
  // get several tries, or the time would grow exponentially with the nesting.
  const Graph& body = node.attributes.get_graph("body");
  const bool is_innermost = !has_subgraphs(body);
  const std::span assumed = std::span(graph_inputs).subspan(carried.first_input, carried.count);
  for (TensorInfo& info : assumed) info = is_innermost ? common_info(info, info) : TensorInfo{info.type};
  for (int tries = is_innermost ? 4 : 1; tries > 0; --tries) {
    std::vector<TensorInfo> outputs = infer_subgraph(node, node_inputs, "body", graph_inputs);
    bool holds = true;
    for (int i = 0; i < carried.count; ++i) {
      TensorInfo& next = outputs[carried.first_output + i];
      next = common_info(assumed[i], next);
      holds = holds && says_the_same(assumed[i], next);
      assumed[i] = next;
    }
    if (holds) return {std::move(graph_inputs), std::move(outputs)};
  }
  std::ranges::fill(assumed, TensorInfo());
  return {std::move(graph_inputs), std::vector<TensorInfo>(body.outputs().size())};
}

TensorInfo common_info(const TensorInfo& a, const TensorInfo& b) {
  TensorInfo common{a.type == b.type ? a.type : DType::kUnknown};
  if (!a.shape || !b.shape || a.rank() != b.rank() || is_container(a.type) || is_container(b.type)) return common;
  SymShape& shape = common.shape.emplace(*a.shape);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != (*b.shape)[i]) shape[i] = Sym::unknown();
  }
  return common;
}

TensorInfo stacked_info(TensorInfo item, std::int64_t axis, Sym count) {
  if (item.shape) item.shape->insert(item.shape->begin() + normalize_axis(axis, item.rank() + 1), count);
  return item;
}

Tensor stack_of_nothing(const TensorInfo& item, const GraphPort& port, std::int64_t axis) {
  Shape shape;
  if (item.shape) {
    for (const Sym size : *item.shape) shape.push_back(size.constant().value_or(0));
  } else {
    for (const DeclaredType::Axis& declared : port.type.shape)
      shape.push_back(std::max<std::int64_t>(declared.size, 0));
  }
  shape.insert(shape.begin() + normalize_axis(axis, static_cast<int>(shape.size()) + 1), 0);
  const DType type = item.type != DType::kUnknown ? item.type : port.type.element;
  TINDRA_REQUIRE(type != DType::kUnknown && !is_container(type), kRunFailed,
                 "the body never ran, and does not declare the type of an output that it stacks");
  return {type, std::move(shape)};
}

bool has_only_constants(const InferContext& context) {
  return std::ranges::all_of(context.inputs(),
                             [](const TensorInfo* info) { return info == nullptr || info->constant; });
}

void expect_ports(const Node& node, std::string_view attribute, std::int64_t inputs, std::int64_t outputs) {
  const Graph& graph = node.attributes.get_graph(attribute);
  TINDRA_REQUIRE(std::ssize(graph.inputs()) == inputs && std::ssize(graph.outputs()) == outputs, kInvalidModel,
                 "the graph '{}' must have {} inputs and {} outputs, not {} and {}", attribute, inputs, outputs,
                 graph.inputs().size(), graph.outputs().size());
}

}  // namespace tindra
