#include "tools/compile/compile.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "kernels/isa.hpp"
#include "ops/validate.hpp"
#include "passes/simplify.hpp"
#include "runtime/compiled/compiled_file.hpp"
#include "tools/optimize/output_shapes.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

std::int64_t count_nodes(const Model& model) {
  std::int64_t count = 0;
  for_each_node(model.graph, [&](const Graph&, const Node&) { ++count; });
  return count;
}

void copy_output_types(const Graph& from, Graph& to) {
  std::vector<GraphPort> ports = to.outputs();
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].type = from.outputs()[i].type;
  to.set_outputs(std::move(ports));
}

}  // namespace

CompileReport compile(const ModelSource& source, const std::filesystem::path& destination, const ShapeChoices& shapes,
                      const SessionOptions& options) {
  Model portable = source.read();
  fix_input_axes(portable.graph, shapes);
  const std::int64_t original_nodes = count_nodes(portable);

  // From the original, so that the file runs exactly as that does, and its steps name the original's nodes.
  PreparedModel prepared = prepare(portable.clone(), options);
  simplify(portable, {options.disabled_rules, Threads(options.threads), Target::kPortable});
  update_output_shapes(portable.graph, !shapes.empty());
  if (!shapes.empty()) copy_output_types(portable.graph, prepared.model.graph);

  const compiled::WrittenFile written = compiled::write_file(destination, portable, prepared, options);
  return {.written = destination,
          .bytes = written.bytes,
          .portable_bytes = written.portable_bytes,
          .prepared_bytes = written.prepared_bytes,
          .original_nodes = original_nodes,
          .portable_nodes = count_nodes(portable),
          .prepared_nodes = count_nodes(prepared.model),
          .backend = options.backend,
          .instruction_set = std::string(kernels::name_of(kernels::active_isa())),
          .warnings = prepared.model.warnings};
}

std::string to_text(const CompileReport& report) {
  Table table("lrrl");
  table.add_row({"Form", "Nodes", "Size", "For"});
  table.add_row({"original", std::to_string(report.original_nodes)});
  table.add_row({"prepared", std::to_string(report.prepared_nodes), format_bytes(report.prepared_bytes),
                 fmt::format("this release, {} back end, {}", report.backend, report.instruction_set)});
  table.add_row({"portable", std::to_string(report.portable_nodes), format_bytes(report.portable_bytes),
                 "any CPU and every later release"});
  return fmt::format("{}\nWrote {} ({})\n", table.text(), printable(report.written.string()),
                     format_bytes(report.bytes));
}

Json to_json(const CompileReport& report) {
  return {{"written", report.written.string()},
          {"bytes", report.bytes},
          {"format_version", compiled::kFormatVersion},
          {"original", {{"nodes", report.original_nodes}}},
          {"prepared",
           {{"nodes", report.prepared_nodes},
            {"bytes", report.prepared_bytes},
            {"backend", report.backend},
            {"instruction_set", report.instruction_set}}},
          {"portable", {{"nodes", report.portable_nodes}, {"bytes", report.portable_bytes}}},
          {"warnings", report.warnings}};
}

}  // namespace tindra
