#include <nlohmann/json.hpp>

#include "bindings/bindings.hpp"
#include "tools/check/check.hpp"
#include "tools/extract/extract.hpp"
#include "tools/inspect/inspect.hpp"

namespace tindra::python {
namespace {

template <class Tool>
nb::tuple run_graph_tool(const Tool& tool) {
  const auto result = without_gil(tool);
  return report(to_json(result), to_text(result));
}

std::vector<std::string> tensor_names(const nb::list& names) {
  std::vector<std::string> texts;
  for (const nb::handle name : names) texts.push_back(to_utf8(name));
  return texts;
}

}  // namespace

void bind_graph_tools(nb::module_& module) {
  module.def("check", [](const ModelSource& model, const ShapeChoices& shapes) {
    return run_graph_tool([&] { return check(model, shapes); });
  });
  module.def("inspect",
             [](const ModelSource& model, const ShapeChoices& shapes, bool plan, const SessionOptions& session) {
               return run_graph_tool([&] { return inspect(model, {shapes, plan, session}); });
             });
  module.def("extract", [](const ModelSource& model, const std::filesystem::path& path, const nb::list& inputs,
                           const nb::list& outputs, const ShapeChoices& shapes) {
    const ExtractOptions options{tensor_names(inputs), tensor_names(outputs), shapes};
    return run_graph_tool([&] { return extract(model, path, options); });
  });
}

}  // namespace tindra::python
