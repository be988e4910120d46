#pragma once

#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "ops/evaluate.hpp"
#include "support/assertions.hpp"
#include "support/graph_builder.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra::testing {

inline constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Tensor ints(const Ints& values) { return Tensor::of({std::ssize(values)}, values); }
inline Tensor floats(const Floats& values) { return Tensor::of({std::ssize(values)}, values); }
inline Tensor texts(const Strings& values) { return Tensor::of({std::ssize(values)}, values); }
inline Tensor zeros(Shape shape) { return Tensor::zeros(DType::kFloat32, std::move(shape)); }

// Runs one operator's shape rule and reference implementation.
inline std::vector<Tensor> run_outputs(int count, int opset, std::string_view name, const std::vector<Tensor>& inputs,
                                       Attributes attributes = {}) {
  GraphBuilder g(opset);
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Tensor& input : inputs) ids.push_back(input ? g.constant(input) : ValueId::kNone);
  const ValueId first = g.op_with_outputs(count, name, ids, std::move(attributes))[0];
  return evaluate_node(*g.graph().producer(first), inputs);
}

inline Tensor run_in(int opset, std::string_view name, const std::vector<Tensor>& inputs, Attributes attributes = {}) {
  return run_outputs(1, opset, name, inputs, std::move(attributes))[0];
}

inline Tensor run(std::string_view name, const std::vector<Tensor>& inputs, Attributes attributes = {}) {
  return run_in(27, name, inputs, std::move(attributes));
}

// A graph whose shape rules run on demand.
class InferredGraph : public GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  const TensorInfo& info(ValueId value) {
    declare_inputs(graph());
    for (const NodeId id : graph().sorted_nodes()) infer_in_graph(graph(), id);
    return graph().info(value);
  }

  // "[n, 3]", with a bare "?" for each size that depends on data.
  std::string shape(ValueId value) {
    const std::optional<SymShape>& known = info(value).shape;
    return known ? show(*known) : "unknown rank";
  }

  std::string elements(ValueId value) {
    const std::optional<std::vector<Sym>> known = info(value).elements();
    return known ? show(*known) : "unknown elements";
  }

  // One size of `value`, as a list of one.
  ValueId size(ValueId value, int axis) { return op("Gather", {op("Shape", {value}), ints({axis})}); }
  ValueId list(std::vector<ValueId> parts) { return op("Concat", std::move(parts), {{"axis", 0}}); }

 private:
  static std::string show(const std::vector<Sym>& syms) {
    return "[" + join(syms, ", ", [](Sym sym) { return depends_only_on_inputs(sym) ? to_string(sym) : "?"; }) + "]";
  }
};

}  // namespace tindra::testing
