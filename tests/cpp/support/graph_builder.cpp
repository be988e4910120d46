#include "support/graph_builder.hpp"

#include "ops/contrib/contrib.hpp"
#include "ops/ml/ml.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::testing {

GraphBuilder::GraphBuilder(int opset, unsigned seed) : random_(seed) {
  model_.metadata.ir_version = 10;
  model_.metadata.opsets[""] = opset;
  model_.graph.name = "test";
}

ValueId GraphBuilder::input(const std::vector<Axis>& shape, DType type) {
  std::vector<GraphPort> ports = graph().inputs();
  GraphPort port{.name = fmt::format("x{}", ports.size()), .type = {.element = type, .has_shape = true}};
  for (const Axis& axis : shape) {
    const auto* size = std::get_if<std::int64_t>(&axis);
    port.type.shape.push_back({size != nullptr ? *size : -1, size != nullptr ? "" : std::get<std::string>(axis)});
  }
  port.value = graph().add_value(port.name);
  ports.push_back(port);
  graph().set_inputs(std::move(ports));
  return port.value;
}

ValueId GraphBuilder::fixed_input(const Shape& shape, DType type) { return input({shape.begin(), shape.end()}, type); }

void GraphBuilder::output(ValueId value) {
  std::vector<GraphPort> ports = graph().outputs();
  ports.push_back({.name = fmt::format("y{}", ports.size()), .value = value});
  graph().set_outputs(std::move(ports));
}

ValueId GraphBuilder::weights(Shape shape, float lowest, float highest) {
  return constant(random_floats(random_, std::move(shape), lowest, highest));
}

ValueId GraphBuilder::op(std::string_view name, std::vector<ValueId> inputs, Attributes attributes) {
  return op_with_outputs(1, name, std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> GraphBuilder::op_with_outputs(int count, std::string_view name, std::vector<ValueId> inputs,
                                                   Attributes attributes) {
  const std::string node_name = fmt::format("{}_{}", name, graph().node_id_limit());
  std::vector<ValueId> outputs(count);
  for (int i = 0; i < count; ++i) outputs[i] = graph().add_value(fmt::format("{}_out{}", node_name, i));
  std::string domain;
  for (const std::string_view other : {kContribDomain, kMlDomain}) {
    if (onnx_operators().find(other, name, 1) != nullptr && onnx_operators().find("", name, kNewestOpset) == nullptr)
      domain = other;
  }
  const int opset = model_.metadata.opsets.try_emplace(domain, 1).first->second;
  graph().add_node(onnx_operators().type(domain, name, opset), std::move(inputs), outputs, std::move(attributes),
                   node_name);
  return outputs;
}

NamedTensors GraphBuilder::random_inputs(const std::map<std::string, std::int64_t>& sizes) {
  NamedTensors inputs;
  for (const GraphPort& port : graph().inputs()) {
    Shape shape;
    for (const DeclaredType::Axis& axis : port.type.shape)
      shape.push_back(axis.size >= 0 ? axis.size : sizes.at(axis.name));
    const DType type = port.type.element;
    inputs[port.name] = is_float(type) ? convert(random_floats(random_, shape), type)
                                       : convert(convert(random_floats(random_, shape, 0, 1.99F), DType::kInt64), type);
  }
  return inputs;
}

Tensor random_floats(std::mt19937& random, Shape shape, float lowest, float highest) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  std::uniform_real_distribution<float> uniform(lowest, highest);
  std::generate_n(tensor.mutable_data<float>(), tensor.size(), [&] { return uniform(random); });
  return tensor;
}

std::vector<std::string> operator_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.sorted_nodes()) names.push_back(graph.node(id).op->name);
  return names;
}

}  // namespace tindra::testing
