#include "tools/optimize/optimize.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/write/writer.hpp"
#include "ops/contrib/contrib.hpp"
#include "passes/simplify.hpp"
#include "tools/optimize/comparison.hpp"
#include "tools/optimize/output_shapes.hpp"
#include "tools/stopwatch.hpp"

namespace tindra {
namespace {

ModelCensus take_census(const Graph& top) {
  ModelCensus census;
  for (std::vector<const Graph*> graphs = {&top}; !graphs.empty();) {
    const Graph& graph = *graphs.back();
    graphs.pop_back();
    for (const NodeId id : graph.nodes()) {
      const Node& node = graph.node(id);
      ++census.nodes;
      ++census.operators[node.op->domain.empty() ? node.op->name : node.op->domain + "." + node.op->name];
      for (const Attribute& attribute : node.attributes) {
        if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) census.constant_bytes += tensor->byte_size();
        if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) graphs.push_back(body->get());
      }
    }
    for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
      const auto id = static_cast<ValueId>(i);
      if (graph.producer(id) == nullptr) census.constant_bytes += graph.constant(id).byte_size();
    }
    for (const GraphPort& port : graph.inputs()) census.constant_bytes += port.fallback.byte_size();
  }
  return census;
}

// Other runtimes refuse a model that so much as imports a domain that they lack.
void settle_contrib_domain(Model& model, const ModelCensus& census, bool must_be_standard) {
  const auto operators_of = [&](const std::string& domain) {
    std::vector<std::string> names;
    for (const auto& [name, count] : census.operators) {
      if (name.starts_with(domain + ".")) names.push_back(printable(name));
    }
    return names;
  };
  const std::vector<std::string> left = operators_of(std::string(kContribDomain));
  TINDRA_REQUIRE(left.empty() || !must_be_standard, kUnsupported,
                 "there is no standard form of {} in the model's opset, or none that suits what is known of its inputs",
                 join(left));
  if (!model.metadata.opsets.contains(std::string(kContribDomain)) || !left.empty()) return;
  std::erase_if(model.metadata.opsets,
                [&](const auto& opset) { return !opset.first.empty() && operators_of(opset.first).empty(); });
}

}  // namespace

OptimizeReport optimize(const ModelSource& source, const std::filesystem::path& destination,
                        const OptimizeOptions& options) {
  require_known_rules(options.disabled_rules, simplify_rule_names(Target::kPortable));
  Model original = source.read();
  fix_input_axes(original.graph, options.inputs.shapes);
  OptimizeReport report{.before = take_census(original.graph), .warnings = original.warnings};

  Model optimized = original.clone();
  const Stopwatch simplifying;
  report.dead_nodes = static_cast<std::int64_t>(optimized.graph.remove_dead_code());
  const SimplifyOptions how{.disabled_rules = options.disabled_rules,
                            .threads = Threads(options.threads),
                            .expanding = options.standard ? Expanding::kEverything : Expanding::kFusions};
  report.rules = with_context([&] { return source.label(); }, [&] { return simplify(optimized, how); });
  report.simplify_seconds = simplifying.seconds();
  update_output_shapes(optimized.graph, !options.inputs.shapes.empty());
  report.after = take_census(optimized.graph);
  settle_contrib_domain(optimized, report.after, options.standard);

  if (options.compare) {
    report.comparison = compare_models(original, optimized, options);
  } else {
    report.comparison.caveats.emplace_back("the comparison was switched off");
  }
  if (!report.comparison.passed()) return report;

  const WrittenModel written = write_onnx(optimized, destination, {options.external_data});
  report.written = destination;
  report.data_file = written.data_file;
  report.written_bytes = written.bytes;
  return report;
}

}  // namespace tindra
