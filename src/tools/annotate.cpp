#include "tools/annotate.hpp"

#include <algorithm>

#include "graph/declared_type.hpp"
#include "ops/registry.hpp"
#include "passes/folding.hpp"
#include "passes/subgraphs.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// Shapes often hang on small constants that are computed, such as the scales of a Resize.
void compute_if_small(Graph& graph, const Node& node) {
  if (node.op->def->has(kRandom) || node.op->def->has(kShapeFromData) || has_subgraphs(node)) return;
  const auto is_small = [&](ValueId id) {
    if (id == ValueId::kNone) return true;
    const TensorInfo& info = graph.info(id);
    if (!info.shape || !is_plain(info.type)) return false;
    const Sym count = product(*info.shape);
    return count.is_constant() && count.value() <= kMaxSymbolicElements;
  };
  const auto is_known = [&](ValueId id) { return id == ValueId::kNone || graph.constant(id); };
  if (!std::ranges::all_of(node.inputs, is_known) || std::ranges::all_of(node.outputs, is_known) ||
      !std::ranges::all_of(node.inputs, is_small) || !std::ranges::all_of(node.outputs, is_small)) {
    return;
  }
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(graph.constant(input));
  const std::vector<Tensor> results = evaluate_node(node, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i]) graph.set_info(node.outputs[i], TensorInfo::of(results[i]));
  }
}

void adopt_declared_type(Graph& graph, ValueId id) {
  const auto declared = graph.declared_types.find(id);
  if (declared == graph.declared_types.end() || graph.info(id).type != DType::kUnknown) return;
  const DeclaredType& type = declared->second;
  TensorInfo info{.type = type.outermost()};
  if (type.has_shape && type.containers.empty()) {
    info.shape.emplace();
    for (const DeclaredType::Axis& axis : type.shape) {
      info.shape->push_back(axis.size >= 0 ? Sym(axis.size) : graph.symbols().data_dependent_dimension());
    }
  }
  graph.set_info(id, std::move(info));
}

void adopt_declared_types(Graph& graph, const Node& node, const AnnotateOptions& options) {
  if (!options.trust_declared_types) return;
  for (const ValueId output : node.outputs) adopt_declared_type(graph, output);
}

// Exporters guard what would be wrong for some shapes with an If, so the branch that is not taken proves nothing.
const Graph* untaken_branch(const Graph& graph, const Node& node) {
  const Tensor& condition = graph.constant(node.input(0));
  if (!node.is("If") || condition.type() != DType::kBool || condition.size() != 1) return nullptr;
  return &node.attributes.get_graph(condition.values<bool>()[0] ? "else_branch" : "then_branch");
}

void annotate_nodes(Graph& graph, const AnnotateOptions& options);
void annotate_in_order(Graph& graph, std::span<const NodeId> order, const AnnotateOptions& options);

void annotate_node(Graph& graph, NodeId id, const AnnotateOptions& options) {
  if (options.inline_taken_branches) {
    if (const auto inlined = inline_taken_branch(graph, id)) return annotate_in_order(graph, *inlined, options);
  }
  if (options.enter_subgraphs && has_subgraphs(graph.node(id))) {
    const Graph* untaken = untaken_branch(graph, graph.node(id));
    id = edit_subgraphs(graph, id, kSmallConstantBytes, [&](Graph& body) {
      if (&body != untaken) annotate_nodes(body, options);
    });
  }
  const Node& node = graph.node(id);
  try {
    infer_in_graph(graph, id);
    with_context([&] { return describe(graph, node); }, [&] { compute_if_small(graph, node); });
    adopt_declared_types(graph, node, options);
    if (options.on_success) options.on_success(graph, node);
  } catch (const Error& error) {
    if (options.on_failure) options.on_failure(graph, node, error);
  }
}

void annotate_nodes(Graph& graph, const AnnotateOptions& options) {
  std::vector<NodeId> order;
  try {
    order = graph.sorted_nodes();
  } catch (const Error&) {
    return;  // A cycle, which the reader has reported.
  }
  annotate_in_order(graph, order, options);
}

void annotate_in_order(Graph& graph, std::span<const NodeId> order, const AnnotateOptions& options) {
  for (const NodeId id : order) {
    if (fits_signature(graph.node(id))) {
      annotate_node(graph, id, options);
    } else if (graph.node(id).op->def == nullptr) {
      adopt_declared_types(graph, graph.node(id), options);
    }
  }
}

}  // namespace

bool fits_signature(const Node& node) {
  bool fits = node.op->def != nullptr;
  if (fits)
    check_signature(node, signature_of(*node.op->def, node.op->opset), [&](const std::string&) { fits = false; });
  return fits;
}

void annotate(Graph& graph, const AnnotateOptions& options) {
  declare_inputs(graph, options.symbols);
  for (const GraphPort& port : graph.inputs()) {
    if (options.input_values == nullptr || !options.input_values->contains(port.name)) continue;
    graph.set_info(port.value, TensorInfo::of(options.input_values->at(port.name)));
  }
  annotate_nodes(graph, options);
}

std::vector<UnsupportedOperator> operators_that_tindra_lacks(const Graph& graph) {
  std::vector<UnsupportedOperator> operators = find_unsupported_operators(graph);
  std::erase_if(operators, [](const UnsupportedOperator& op) {
    return op.opset == 0 || onnx_operators().find(op.domain, op.name, op.opset) != nullptr;
  });
  return operators;
}

DeclaredType best_known_type(const TensorInfo& info, const DeclaredType& declared) {
  if (contradicts(declared, info) || (is_container(info.type) && declared.containers.empty()))
    return to_declared_type(info);
  return completed(declared, info, [](const auto&, const auto& inferred) { return inferred != DeclaredType::Axis(); });
}

}  // namespace tindra
