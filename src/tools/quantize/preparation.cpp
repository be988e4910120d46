#include "tools/quantize/preparation.hpp"

#include "base/error.hpp"
#include "formats/onnx/write/naming.hpp"
#include "ops/validate.hpp"
#include "passes/simplify.hpp"
#include "tools/optimize/output_shapes.hpp"
#include "tools/quantize/layers.hpp"

namespace tindra::quantizing {
namespace {

// Before it, Mul and Add do not broadcast by themselves.
constexpr int kOldestOpset = 7;

// Some exporters list every weight as an input with a default, which a caller could replace.
std::size_t freeze_defaults(Graph& graph) {
  const auto is_weights = [](const GraphPort& port) {
    return port.fallback.type() == DType::kFloat32 && port.fallback.size() > 1;
  };
  std::vector<GraphPort> inputs = graph.inputs();
  for (const GraphPort& port : inputs) {
    if (is_weights(port)) graph.set_info(port.value, TensorInfo::of(port.fallback));
  }
  const std::size_t frozen = std::erase_if(inputs, is_weights);
  graph.set_inputs(std::move(inputs));
  return frozen;
}

// Steps are told apart by the names of their nodes.
void name_nodes(Graph& graph) {
  UniqueNames names(nullptr);
  for (const NodeId id : graph.nodes()) {
    Node& node = graph.node(id);
    node.name = graph.intern(names.derive(label_of(graph, node)));
  }
}

}  // namespace

Model prepare_model(Model model, int threads, std::vector<std::string>& notes) {
  require_runnable(model.graph);
  TINDRA_REQUIRE(opset_of(model) >= kOldestOpset, kUnsupported,
                 "the model has opset {}, and quantising needs {} or newer. Convert it with onnx.version_converter",
                 opset_of(model), kOldestOpset);
  if (const std::size_t frozen = freeze_defaults(model.graph))
    notes.push_back(fmt::format("{} inputs with a default are taken for weights, and become constants", frozen));
  simplify(model, {.threads = Threads(threads), .expanding = Expanding::kFusions});
  update_output_shapes(model.graph, false);
  name_nodes(model.graph);
  return model;
}

std::size_t constant_bytes(const Graph& graph) {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
    const auto id = static_cast<ValueId>(i);
    if (graph.producer(id) == nullptr && !graph.value(id).uses.empty()) bytes += graph.constant(id).byte_size();
  }
  return bytes;
}

}  // namespace tindra::quantizing
