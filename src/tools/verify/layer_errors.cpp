#include "tools/verify/layer_errors.hpp"

#include <algorithm>

#include "ops/quantization.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/difference.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// A run that computes each value when it is first asked for, and lets go of it after its last reader.
class LazyRun {
 public:
  LazyRun(const Dataflow& flow, const NamedTensors& inputs, const Oracle& oracle)
      : flow_(flow), graph_(flow.graph()), oracle_(oracle), states_(graph_.value_id_limit()) {
    for (std::size_t i = 0; i < states_.size(); ++i)
      states_[i].reads_left = graph_.value(static_cast<ValueId>(i)).uses.size();
    const std::vector<Tensor> given = match_inputs(graph_.inputs(), inputs);
    for (std::size_t i = 0; i < given.size(); ++i) set(graph_.inputs()[i].value, oracle.held(given[i]));
  }

  // Each take() must be announced, before anything is computed.
  void reserve(ValueId id) { ++states_[index_of(id)].reads_left; }

  Tensor take(ValueId id) {
    for (const NodeId node : flow_.nodes_for({&id, 1}, [&](ValueId other) { return states_[index_of(other)].is_made; }))
      run(graph_.node(node));
    return read(id);
  }

  void set(ValueId id, Tensor tensor) {
    State& state = states_[index_of(id)];
    state.is_made = true;
    if (state.reads_left > 0) state.tensor = std::move(tensor);
  }

 private:
  struct State {
    Tensor tensor;
    std::size_t reads_left = 0;
    bool is_made = false;
  };

  Tensor read(ValueId id) {
    if (id == ValueId::kNone) return {};
    if (graph_.constant(id)) return oracle_.held(graph_.constant(id));
    State& state = states_[index_of(id)];
    return --state.reads_left == 0 ? std::exchange(state.tensor, {}) : state.tensor;
  }

  void run(const Node& node) {
    std::vector<Tensor> arguments;
    arguments.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) arguments.push_back(read(input));
    std::vector<Tensor> results = oracle_.run_node(graph_, node, std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != ValueId::kNone) set(node.outputs[i], std::move(results[i]));
    }
  }

  const Dataflow& flow_;
  const Graph& graph_;
  const Oracle& oracle_;
  std::vector<State> states_;
};

std::vector<std::string> layer_labels(const Dataflow& model, ValueId result, const std::vector<bool>& is_shared) {
  std::vector<NodeId> nodes = model.nodes_for(
      {&result, 1}, [&](ValueId id) { return id != result && (is_shared[index_of(id)] || !model.is_data(id)); });
  std::ranges::reverse(nodes);
  std::ranges::stable_partition(nodes, [&](NodeId id) {
    const Quantization quantization = quantization_of(model.graph().node(id));
    return !quantization.only_quantizes() && !quantization.only_dequantizes() && !quantization.chooses_scale();
  });
  return model.labels(nodes);
}

}  // namespace

std::vector<LayerError> rank_layers(const Dataflow& model, const NamedTensors& inputs, const Baseline& baseline,
                                    int threads) {
  const Graph& graph = model.graph();
  const Oracle oracle(threads);
  LazyRun own(model, inputs, oracle);
  LazyRun other(baseline.flow, baseline.inputs, oracle);
  std::vector<ValueId> matched;
  for (const NodeId id : model.order()) {
    for (const ValueId output : graph.node(id).outputs) {
      const ValueId match = model.is_data(output) ? baseline.matches[index_of(output)] : ValueId::kNone;
      if (match == ValueId::kNone || baseline.flow.graph().producer(match) == nullptr) continue;
      matched.push_back(output);
      own.reserve(output);
      other.reserve(match);
    }
  }
  std::vector<LayerError> layers;
  std::vector<bool> is_shared(graph.value_id_limit());
  for (const ValueId id : matched) {
    const Tensor actual = own.take(id);
    const Tensor expected = other.take(baseline.matches[index_of(id)]);
    if (!is_float(actual.type()) || !is_float(expected.type()) || actual.shape() != expected.shape()) continue;
    own.set(id, convert(expected, actual.type()));
    is_shared[index_of(id)] = true;
    if (const double error = measure_difference(actual, expected).overall_error();
        error > step_rounding(DType::kFloat32))
      layers.push_back({std::string(graph.value(id).name), layer_labels(model, id, is_shared), error});
  }
  std::ranges::stable_sort(layers, std::greater(), &LayerError::error);
  return layers;
}

}  // namespace tindra
