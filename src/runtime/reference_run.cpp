#include <algorithm>

#include "base/text.hpp"
#include "ops/evaluate.hpp"
#include "runtime/inputs.hpp"
#include "runtime/reference_run.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// BitCast reads the bits of the type that the model has, not of the one it is held in.
void restore_float32(const Node& bit_cast, std::span<Tensor> arguments) {
  if (bits_of(dtype_from_onnx(bit_cast.attributes.get_int("to"))) != 32) return;
  for (Tensor& argument : arguments) {
    if (argument.type() == DType::kFloat64) argument = convert(argument, DType::kFloat32);
  }
}

class Interpreter final : public SubgraphRunner {
 public:
  explicit Interpreter(const ReferenceOptions& options)
      : float64_(options.float64), resources_{Threads(options.threads), this} {}

  std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) const override {
    std::vector<Tensor> values(graph.value_id_limit());
    std::vector<std::size_t> reads(graph.value_id_limit(), 0);
    std::size_t next = 0;
    for (const GraphPort& port : graph.inputs()) values[index_of(port.value)] = widened(inputs[next++]);
    for (const ValueId capture : graph.captures()) values[index_of(capture)] = inputs[next++];
    const auto fetch = [&](ValueId id) {
      if (id == ValueId::kNone) return Tensor();
      return values[index_of(id)] ? values[index_of(id)] : widened(graph.constant(id));
    };

    for (const NodeId id : graph.sorted_nodes()) {
      const Node& node = graph.node(id);
      std::vector<Tensor> arguments(node.inputs.size());
      std::ranges::transform(node.inputs, arguments.begin(), fetch);
      if (float64_ && node.is("BitCast")) restore_float32(node, arguments);
      const std::vector<Tensor> results = with_context([&] { return describe(graph, node, arguments); },
                                                       [&] { return evaluate_node(node, arguments, resources_); });
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (results[i]) values[index_of(node.outputs[i])] = widened(results[i]);
      }
      for (const ValueId input : node.inputs) {
        if (input == ValueId::kNone || graph.value(input).is_output()) continue;
        if (++reads[index_of(input)] == graph.value(input).uses.size()) values[index_of(input)] = {};
      }
    }

    std::vector<Tensor> outputs;
    for (const GraphPort& port : graph.outputs()) outputs.push_back(fetch(port.value));
    return outputs;
  }

 private:
  // Narrower floats are left alone: their rounding is part of what the model means.
  Tensor widened(const Tensor& tensor) const {
    return float64_ && tensor.type() == DType::kFloat32 ? convert(tensor, DType::kFloat64) : tensor;
  }

  bool float64_;
  ComputeResources resources_;
};

}  // namespace

std::vector<Tensor> run_reference(const Model& model, const NamedTensors& inputs, const ReferenceOptions& options) {
  return Interpreter(options).run(model.graph, match_inputs(model.graph.inputs(), inputs));
}

}  // namespace tindra
