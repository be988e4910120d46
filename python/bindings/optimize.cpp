#include "tools/optimize/optimize.hpp"

#include <nlohmann/json.hpp>

#include "bindings/bindings.hpp"

namespace tindra::python {

void bind_optimize(nb::module_& module) {
  nb::class_<OptimizeOptions>(module, "OptimizeOptions")
      .def(nb::init<>())
      .def_rw("inputs", &OptimizeOptions::inputs)
      .def_rw("disabled_rules", &OptimizeOptions::disabled_rules)
      .def_rw("standard", &OptimizeOptions::standard)
      .def_rw("compare", &OptimizeOptions::compare)
      .def_rw("tolerance", &OptimizeOptions::tolerance)
      .def_rw("external_data", &OptimizeOptions::external_data)
      .def_rw("threads", &OptimizeOptions::threads);

  module.def("optimize",
             [](const ModelSource& model, const std::filesystem::path& output, const OptimizeOptions& options) {
               const OptimizeReport result = without_gil([&] { return optimize(model, output, options); });
               return report(to_json(result), to_text(result));
             });
}

}  // namespace tindra::python
