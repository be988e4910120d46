#include "tools/inputs/size_trial.hpp"

#include <algorithm>

#include "tools/annotate.hpp"
#include "tools/inputs/value_flow.hpp"

namespace tindra {
namespace {

// Positions are counted up to the sequence's length and then looked up, which no shape rule holds against the table.
bool counts_past_a_table(const Graph& graph, const Node& node) {
  if (!node.is("Range")) return false;
  const auto count = graph.info(node.output()).fixed_shape();
  const auto table_size = demands_on(graph, node.output()).table_size;
  return count && count->size() == 1 && table_size && count->front() > *table_size;
}

void add_work(const Graph& graph, const Node& node, SizeTrial& trial) {
  std::vector<TensorInfo> outputs;
  outputs.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) outputs.push_back(graph.info(output));
  const std::optional<std::int64_t> flops = count_flops(node, input_infos(graph, node), outputs).constant();
  trial.flops += static_cast<double>(flops.value_or(0));
  if (!flops && node.op->def->flops != nullptr) trial.has_unsized_work = true;
}

std::vector<std::size_t> inputs_that_reach(const Graph& graph, const Node& node) {
  std::vector<bool> is_seen(graph.value_id_limit());
  std::vector<ValueId> queue = node.inputs;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < queue.size(); ++i) {
    const ValueId id = queue[i];
    if (id == ValueId::kNone || is_seen[index_of(id)]) continue;
    is_seen[index_of(id)] = true;
    if (const Node* producer = graph.producer(id)) {
      queue.insert(queue.end(), producer->inputs.begin(), producer->inputs.end());
    } else if (const auto port = std::ranges::find(graph.inputs(), id, &GraphPort::value);
               port != graph.inputs().end()) {
      positions.push_back(port - graph.inputs().begin());
    }
  }
  return positions;
}

void record_failure(const Graph& owner, const Node& node, std::int64_t nodes_before, SizeTrial& trial) {
  const bool is_certain = &owner == &trial.graph;
  const auto verdict = is_certain ? SizeTrial::Verdict::kFails : SizeTrial::Verdict::kMayFail;
  if (verdict >= trial.verdict) return;
  trial.verdict = verdict;
  trial.nodes_before = nodes_before;
  trial.operand_shapes.clear();
  trial.numbers.clear();
  for (const ValueId input : node.inputs) {
    if (std::optional<Shape> shape = owner.info(input).fixed_shape()) trial.operand_shapes.push_back(*std::move(shape));
  }
  for (const Attribute& attribute : node.attributes) {
    if (const auto* number = std::get_if<std::int64_t>(&attribute.value)) trial.numbers.push_back(*number);
  }
  trial.suspects.clear();
  for (std::size_t i = trial.graph.inputs().size(); i-- > 0;) trial.suspects.push_back(i);
  if (is_certain) trial.suspects = inputs_that_reach(owner, node);
}

}  // namespace

SizeTrial SizeTrials::run(std::vector<GraphPort> ports) {
  SizeTrial trial{.graph = graph_.clone()};
  Graph& graph = trial.graph;
  graph.set_inputs(std::move(ports));
  std::int64_t inferred = 0;
  annotate(graph, {.input_values = &values_,
                   .enter_subgraphs = enters_subgraphs_,
                   .inline_taken_branches = true,
                   .on_success =
                       [&](const Graph& owner, const Node& node) {
                         ++inferred;
                         if (&owner == &graph) add_work(graph, node, trial);
                       },
                   .on_failure = [&](const Graph& owner, const Node& node,
                                     const Error&) { record_failure(owner, node, inferred, trial); }});
  for (const NodeId id : graph.nodes()) {
    if (counts_past_a_table(graph, graph.node(id))) record_failure(graph, graph.node(id), inferred, trial);
  }
  constexpr std::size_t kNodesWorthOfSetUp = 20;
  work_ += kNodesWorthOfSetUp + static_cast<std::size_t>(inferred);
  return trial;
}

bool SizeTrials::has_run_long() const {
  constexpr std::size_t kMostInferredNodes = 300'000;
  return work_ > kMostInferredNodes;
}

}  // namespace tindra
