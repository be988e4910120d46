#include "tools/compile/compile.hpp"

#include <nlohmann/json.hpp>

#include "bindings/bindings.hpp"

namespace tindra::python {

void bind_compile(nb::module_& module) {
  module.def("compile", [](const ModelSource& model, const std::filesystem::path& output, const ShapeChoices& shapes,
                           const SessionOptions& options) {
    const CompileReport result = without_gil([&] { return compile(model, output, shapes, options); });
    return report(to_json(result), to_text(result));
  });
}

}  // namespace tindra::python
