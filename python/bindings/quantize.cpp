#include "tools/quantize/quantize.hpp"

#include <nlohmann/json.hpp>

#include "bindings/bindings.hpp"
#include "tools/report/report.hpp"

namespace tindra::python {
namespace {

nb::tuple quantize_model(const ModelSource& model, const std::filesystem::path& output, QuantizeOptions options,
                         nb::handle progress) {
  if (!progress.is_none()) {
    options.progress = [progress](std::string_view phase, double done) {
      const nb::gil_scoped_acquire gil;
      progress(to_str(phase), done);
    };
  }
  const QuantizeReport result = without_gil([&] { return quantize(model, output, options); });
  return report(to_json(result), to_text(result), page_data(result));
}

}  // namespace

void bind_quantize(nb::module_& module) {
  nb::class_<QuantizeOptions>(module, "QuantizeOptions")
      .def(nb::init<>())
      .def_rw("budget", &QuantizeOptions::budget)
      .def_rw("data", &QuantizeOptions::data)
      .def_rw("fitting", &QuantizeOptions::fitting)
      .def_rw("time_limit", &QuantizeOptions::time_limit)
      .def_rw("external_data", &QuantizeOptions::external_data)
      .def_rw("threads", &QuantizeOptions::threads)
      .def("set_goal",
           [](QuantizeOptions& options, const std::string& name) { options.goal = quantizing::parse_goal(name); });

  module.def("quantize", &quantize_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace tindra::python
