#include "runtime/run/partial_programs.hpp"

#include <algorithm>

#include "runtime/load/deferral.hpp"

namespace tindra {
namespace {

void keep_outputs(Graph& graph, const std::vector<std::size_t>& positions) {
  const bool is_choice = is_one_choice(graph);
  std::vector<GraphPort> ports;
  ports.reserve(positions.size());
  for (const std::size_t position : positions) ports.push_back(graph.outputs()[position]);
  if (is_choice) {
    for_each_subgraph(graph, [&](Graph& branch) {
      keep_outputs(branch, positions);
      branch = compacted(branch);
    });
    const Node choice = graph.node(graph.nodes().front());
    graph.remove_node(graph.nodes().front());
    std::vector<ValueId> values(ports.size());
    std::ranges::transform(ports, values.begin(), &GraphPort::value);
    graph.add_node(choice.op, choice.inputs, std::move(values), choice.attributes, choice.name, choice.capture_count);
  }
  graph.set_outputs(std::move(ports));
  remove_dead_code_with_regions(graph);
}

}  // namespace

const Executor* PartialPrograms::find_or_make(const std::vector<std::size_t>& outputs) {
  constexpr std::size_t kMostPrograms = 8;  // Each has its own plans and working memory.
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_outputs_.find(outputs); found != by_outputs_.end()) return &found->second->executor;
  if (by_outputs_.size() == kMostPrograms) return nullptr;

  Graph cut = graph_.clone();
  keep_outputs(cut, outputs);
  return &by_outputs_.emplace(outputs, std::make_unique<Partial>(compacted(cut), machinery_)).first->second->executor;
}

void PartialPrograms::release_working_memory() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [outputs, partial] : by_outputs_) partial->executor.release_working_memory();
}

}  // namespace tindra
