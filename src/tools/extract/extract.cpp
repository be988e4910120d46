#include "tools/extract/extract.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.hpp"
#include "tools/annotate.hpp"
#include "tools/extract/value_index.hpp"
#include "tools/port_summary.hpp"

namespace tindra {
namespace {

const GraphPort* port_of_value(const std::vector<GraphPort>& ports, ValueId value) {
  const auto port = std::ranges::find(ports, value, &GraphPort::value);
  return port != ports.end() ? &*port : nullptr;
}

// A port of the same role in the whole model is kept as it is. Any other value gets the best type known.
std::vector<GraphPort> ports_named(const Graph& graph, const std::vector<std::string>& names,
                                   const std::vector<GraphPort>& own_ports) {
  const ValueIndex index(graph);
  std::vector<GraphPort> ports;
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    TINDRA_REQUIRE(seen.insert(name).second, kInvalidArgument, "'{}' is named twice", printable(name));
    const ValueId value = index.find(name);
    if (const GraphPort* own = port_of_value(own_ports, value)) {
      ports.push_back(*own);
      continue;
    }
    DeclaredType declared;
    if (const auto hint = graph.declared_types.find(value); hint != graph.declared_types.end()) declared = hint->second;
    if (const GraphPort* output = port_of_value(graph.outputs(), value)) declared = output->type;
    if (const GraphPort* input = port_of_value(graph.inputs(), value)) declared = input->type;
    ports.push_back({name, value, best_known_type(graph.info(value), declared)});
  }
  return ports;
}

// The node that made the value may stay, for the sake of its other outputs, so the readers get a new one.
void detach_input(Graph& graph, GraphPort& port) {
  TINDRA_REQUIRE(port.type.element != DType::kUnknown, kInvalidArgument,
                 "'{}' cannot be an input, as its type is neither declared nor inferable. Cut at another tensor",
                 printable(port.name));
  const ValueId fed = graph.add_value(port.name);
  graph.replace_uses(port.value, fed);
  port.value = fed;
}

bool is_needed(const Graph& graph, const GraphPort& input) {
  return !graph.value(input.value).uses.empty() || graph.value(input.value).is_output();
}

void cut_graph(Graph& graph, const ExtractOptions& options) {
  std::vector<GraphPort> inputs = ports_named(graph, options.inputs, graph.inputs());
  if (!options.outputs.empty()) graph.set_outputs(ports_named(graph, options.outputs, graph.outputs()));
  for (GraphPort& port : inputs) {
    if (port_of_value(graph.inputs(), port.value) == nullptr) detach_input(graph, port);
  }
  graph.remove_dead_code();

  std::vector<std::string> unfed;
  for (const GraphPort& port : graph.inputs()) {
    if (!is_needed(graph, port) || port_of_value(inputs, port.value) != nullptr) continue;
    if (options.inputs.empty() || port.fallback) {
      inputs.push_back(port);
      continue;
    }
    const UseList& uses = graph.value(port.value).uses;
    unfed.push_back(fmt::format("'{}' ({})", printable(port.name),
                                uses.empty() ? "an output" : "read by " + describe(graph, graph.node(uses[0].node))));
  }
  TINDRA_REQUIRE(unfed.empty(), kInvalidArgument,
                 "the outputs also depend on {}, which the cut leaves unfed. Add to the inputs a tensor on every path "
                 "from there",
                 join(unfed, " and "));
  graph.set_inputs(std::move(inputs));
}

void add_port_warnings(const Graph& graph, std::vector<std::string>& warnings) {
  for (const GraphPort& port : graph.inputs()) {
    if (!is_needed(graph, port)) warnings.push_back(fmt::format("no output depends on '{}'", printable(port.name)));
  }
  for (const std::vector<GraphPort>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const GraphPort& port : *ports) {
      if (port.type.element != DType::kUnknown && (port.type.has_shape || !port.type.containers.empty())) continue;
      warnings.push_back(fmt::format("the {} of '{}' is not known, and onnx.checker requires it",
                                     port.type.element == DType::kUnknown ? "type" : "rank", printable(port.name)));
    }
  }
}

}  // namespace

ExtractReport extract(const ModelSource& source, const std::filesystem::path& path, const ExtractOptions& options) {
  Model model = source.read();
  Graph& graph = model.graph;
  ExtractReport report{.path = path, .nodes_before = graph.node_count(), .warnings = model.warnings};
  fix_input_axes(graph, options.shapes);
  annotate(graph, {.symbols = {.equal_names_are_equal = true}, .trust_declared_types = true});
  cut_graph(graph, options);
  add_port_warnings(graph, report.warnings);
  report.written = write_onnx(model, path);
  report.nodes_after = graph.node_count();
  report.inputs = graph.inputs();
  report.outputs = graph.outputs();
  return report;
}

std::string to_text(const ExtractReport& report) {
  const std::filesystem::path& data = report.written.data_file;
  return ports_text(report.inputs, report.outputs) +
         fmt::format("Wrote {}{}: {} of {} nodes, {}\n", printable(report.path.string()),
                     data.empty() ? "" : " and " + printable(data.string()), report.nodes_after, report.nodes_before,
                     format_bytes(report.written.bytes));
}

Json to_json(const ExtractReport& report) {
  const std::filesystem::path& data = report.written.data_file;
  return {{"written", report.path.string()},       {"data_file", data.empty() ? Json() : Json(data.string())},
          {"bytes", report.written.bytes},         {"nodes_before", report.nodes_before},
          {"nodes_after", report.nodes_after},     {"inputs", ports_json(report.inputs)},
          {"outputs", ports_json(report.outputs)}, {"warnings", report.warnings}};
}

}  // namespace tindra
