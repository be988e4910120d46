#include "passes/constant_loops.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// Runs subgraphs at load, and throws once that has cost more than loading should.
class ThriftyRunner final : public SubgraphRunner {
 public:
  std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) const override {
    spend(kStepCost * static_cast<std::int64_t>(1 + graph.value_id_limit()));
    std::vector<Tensor> values(graph.value_id_limit());
    auto next = inputs.begin();
    for (const GraphPort& port : graph.inputs()) values[index_of(port.value)] = *next++;
    for (const ValueId id : graph.captures()) values[index_of(id)] = *next++;
    const auto value_of = [&](ValueId id) {
      return id == ValueId::kNone || graph.constant(id) ? graph.constant(id) : values[index_of(id)];
    };
    for (const NodeId id : graph.sorted_nodes()) {
      const Node& node = graph.node(id);
      std::vector<Tensor> operands(node.inputs.size());
      std::ranges::transform(node.inputs, operands.begin(), value_of);
      std::vector<Tensor> results = evaluate(node, operands);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i] != ValueId::kNone) values[index_of(node.outputs[i])] = std::move(results[i]);
      }
    }
    std::vector<Tensor> outputs;
    for (const GraphPort& port : graph.outputs()) outputs.push_back(value_of(port.value));
    return outputs;
  }

  std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> operands) const {
    require(node.op->def != nullptr && !node.op->def->has(kRandom));
    std::vector<TensorInfo> infos(operands.size());
    std::vector<const TensorInfo*> pointers(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i]) continue;
      pointers[i] = &(infos[i] = TensorInfo::of(operands[i]));
      if (operands[i].type() != DType::kSequence) continue;
      for (const Tensor& member : operands[i].values<Tensor>()) spend(Sym(member.size()) + kStepCost);
    }
    // Of the operators whose sizes only running tells, just those that make no more than they are given.
    if (node.op->def->has(kShapeFromData)) {
      require(node.is("If") || node.is("Loop") || node.is("SequenceEmpty") || node.is("SequenceInsert") ||
              node.is("ConcatFromSequence"));
    } else {
      const std::vector<TensorInfo> outputs = infer_node(node, pointers);
      for (const TensorInfo& output : outputs) spend(product(output.shape.value_or(SymShape{})));
      spend(count_flops(node, pointers, outputs));
    }
    return evaluate_node(node, operands, {.subgraphs = this});
  }

 private:
  static constexpr std::int64_t kStepCost = 128;  // Beside one for each element.

  static void require(bool condition) { TINDRA_REQUIRE(condition, kUnsupported, "the loop is left to the run"); }

  void spend(Sym cost) const {
    require(cost.is_constant() && cost.value() <= budget_);
    budget_ -= cost.value();
  }

  mutable std::int64_t budget_ = std::int64_t{1} << 19U;
};

}  // namespace

std::vector<Tensor> evaluate_constant_loop(const Graph& graph, const Node& node) {
  if (!node.is("Loop")) return {};
  try {
    const ThriftyRunner runner;
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) {
      const Node* producer = input != ValueId::kNone ? graph.producer(input) : nullptr;
      const bool is_empty_sequence = producer != nullptr && producer->is("SequenceEmpty");
      operands.push_back(is_empty_sequence ? runner.evaluate(*producer, {})[0] : graph.constant(input));
      if (input != ValueId::kNone && !operands.back()) return {};
    }
    return runner.evaluate(node, operands);
  } catch (const Error&) {
    return {};  // If the fault is the model's, a run reports it.
  }
}

}  // namespace tindra
