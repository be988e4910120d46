#include "tools/slow_nodes/slow_nodes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/run/engine.hpp"
#include "tools/inputs/default_sizes.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/slow_nodes/rehearsal.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

// The reference is some hundred times slower than a tuned product, so a thousandth of a model's work shows in its time.
double least_heavy_work(double whole_model) { return std::clamp(whole_model / 1000, 1e4, 1e5); }

// What `run` would feed the prepared graph: shapes, and the values of settings.
std::vector<TensorInfo> usual_inputs(const Graph& prepared, const Graph& graph, const ShapeChoices& shapes) {
  std::vector<GraphPort> ports = graph.inputs();
  fix_input_axes(ports, shapes);
  const Graph sized = with_default_sizes(graph, ports);
  std::vector<TensorInfo> inputs;
  for (const GraphPort& port : prepared.inputs()) {
    inputs.push_back(port.fallback ? TensorInfo::of(port.fallback)
                                   : sized.info(require_port(sized.inputs(), port.name).value));
  }
  return inputs;
}

}  // namespace

SlowNodes find_slow_nodes(const ModelSource& source, const Graph& graph, const ShapeChoices& shapes,
                          const SessionOptions& options) {
  const Machinery machinery = make_machinery(options);
  SlowNodes slow;
  Rehearsal rehearsal;
  try {
    source.open_to_plan(options).engine().with_sound_weights([&](const Engine& engine) {
      const Graph& prepared = engine.model().graph;
      rehearsal = rehearse(prepared, usual_inputs(prepared, graph, shapes), machinery);
    });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    slow.caveat = fmt::format("no node could be judged: {}", error.what());
    return slow;
  }
  slow.nodes = std::move(rehearsal.on_reference);
  std::erase_if(slow.nodes,
                [&](const SlowNode& node) { return node.operations < least_heavy_work(rehearsal.operations); });
  std::ranges::stable_sort(slow.nodes, std::greater(), &SlowNode::operations);
  if (rehearsal.unsized_layers > 0) {
    slow.caveat =
        fmt::format("{} of the layers could not be judged, as their shapes depend on data or need other inputs",
                    rehearsal.unsized_layers);
  }
  return slow;
}

std::string to_text(const SlowNodes& slow) {
  constexpr std::size_t kMostShown = 10;
  std::string text;
  for (const SlowNode& node : std::span(slow.nodes).first(std::min(slow.nodes.size(), kMostShown))) {
    text += fmt::format("slow: node '{}' ({}){} runs on the reference back end, as {}: {} operations on {}\n",
                        printable(node.nodes.front()), printable(node.op),
                        node.within.empty() ? "" : fmt::format(" in '{}'", printable(node.within)), node.reason,
                        with_prefix(node.operations), node.operands);
  }
  if (slow.nodes.size() > kMostShown)
    text += fmt::format("slow: and {} lighter nodes, which --json lists\n", slow.nodes.size() - kMostShown);
  if (!slow.caveat.empty()) text += fmt::format("speed: {}\n", printable(slow.caveat));
  return text;
}

void add_slow_nodes(Json& report, const std::optional<SlowNodes>& slow) {
  report["slow_nodes"] = slow ? Json::array() : Json();
  report["slow_nodes_caveat"] = slow && !slow->caveat.empty() ? Json(slow->caveat) : Json();
  if (!slow) return;
  for (const SlowNode& node : slow->nodes) {
    report["slow_nodes"].push_back({{"nodes", node.nodes},
                                    {"operator", node.op},
                                    {"backend", "reference"},
                                    {"reason", node.reason},
                                    {"within", node.within.empty() ? Json() : Json(node.within)},
                                    {"operands", node.operands},
                                    {"operations", node.operations}});
  }
}

}  // namespace tindra
