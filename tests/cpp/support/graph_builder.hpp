#pragma once

#include <map>
#include <random>
#include <string>
#include <variant>

#include "graph/model.hpp"

namespace tindra::testing {

// Builds small models for tests:
//   GraphBuilder g;
//   g.output(g.op("Relu", {g.op("Conv", {g.input({"n", 3, 8, 8}), g.weights({4, 3, 3, 3})})}));
class GraphBuilder {
 public:
  using Axis = std::variant<std::int64_t, std::string>;

  explicit GraphBuilder(int opset = 20, unsigned seed = 1);

  // Inputs are named x0, x1 and so on, outputs y0, y1, and nodes after their operator: Relu_1.
  ValueId input(const std::vector<Axis>& shape, DType type = DType::kFloat32);
  ValueId fixed_input(const Shape& shape, DType type = DType::kFloat32);
  void output(ValueId value);

  ValueId constant(Tensor tensor) { return graph().add_constant(std::move(tensor)); }
  ValueId weights(Shape shape, float lowest = -1, float highest = 1);
  ValueId scalar(float value) { return constant(Tensor::of<float>({}, {value})); }
  ValueId index(std::int64_t value) { return constant(Tensor::of<std::int64_t>({}, {value})); }
  ValueId ints(const Ints& values) { return constant(Tensor::of<std::int64_t>({std::ssize(values)}, values)); }

  // A name that only onnxruntime or ai.onnx.ml has is that operator.
  ValueId op(std::string_view name, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> op_with_outputs(int count, std::string_view name, std::vector<ValueId> inputs,
                                       Attributes attributes = {});

  Graph& graph() { return model_.graph; }
  Model model() const { return model_.clone(); }

  // Seeded values for every input: floats in [-1, 1], integers in {0, 1}. `sizes` gives the named axes.
  NamedTensors random_inputs(const std::map<std::string, std::int64_t>& sizes = {});

 private:
  Model model_;
  std::mt19937 random_;
};

Tensor random_floats(std::mt19937& random, Shape shape, float lowest = -1, float highest = 1);

// The operators of the live nodes, in running order.
std::vector<std::string> operator_names(const Graph& graph);

}  // namespace tindra::testing
