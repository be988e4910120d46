#include "tools/verify/verify.hpp"

#include <nanobind/stl/pair.h>

#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "bindings/arrays.hpp"
#include "tools/bench/turns.hpp"
#include "tools/report/report.hpp"
#include "tools/table.hpp"
#include "tools/verify/closest_values.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra::python {
namespace {

void add_answer(VerifyOptions& options, std::string label, const InputOptions& inputs,
                const std::vector<std::pair<nb::object, nb::object>>& outputs) {
  KnownAnswer answer{std::move(label), inputs, {}};
  for (const auto& [name, value] : outputs) answer.outputs.push_back({to_utf8(name), to_tensor(value, "")});
  options.answers.push_back(std::move(answer));
}

nb::tuple verify_model(const ModelSource& model, const std::string& label, VerifyOptions options) {
  options.progress = [](double) { check_interrupt(); };
  VerifyReport result = without_gil([&] { return verify(model, options); });
  if (!label.empty()) result.model = label;
  return report(to_json(result), to_text(result), page_data(result));
}

std::vector<double> closest_values(const ModelSource& source, const InputOptions& inputs,
                                   const std::vector<nb::object>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const nb::object& array : arrays) tensors.push_back(to_tensor(array, ""));
  return without_gil([&] {
    const Model model = source.read();
    return distances_to_closest_values(model, make_inputs(model, inputs).tensors, tensors);
  });
}

nb::dict made_inputs(const ModelSource& source, const InputOptions& options) {
  nb::dict arrays;
  const Inputs inputs = without_gil([&] { return make_inputs(source.read(), options); });
  for (const auto& [name, tensor] : inputs.tensors) arrays[to_str(name)] = to_python(tensor);
  return arrays;
}

// JSON with a row for each. Each speed-up is over the first.
std::string time_in_turns(const std::vector<std::pair<std::string, nb::callable>>& engines, double time_limit) {
  std::vector<Contender> contenders;
  contenders.reserve(engines.size());
  for (const auto& engine : engines) contenders.emplace_back([&engine] { engine.second(); });
  TurnClock clock;
  const Turns turns = take_turns(contenders, time_limit, [](double) { check_interrupt(); }, clock);
  Json rows = Json::array();
  for (std::size_t i = 0; i < engines.size(); ++i) {
    const Speedup speedup = compare_times(turns.samples[0], turns.samples[i]);
    rows.push_back(timing_data(engines[i].first, summarize_times(turns.samples[i]), i > 0 ? &speedup : nullptr));
  }
  return to_text(rows);
}

}  // namespace

void bind_verify(nb::module_& module) {
  nb::class_<Tolerance>(module, "Tolerance")
      .def(nb::init<std::optional<double>, std::optional<double>, std::optional<int>>(), nb::arg().none(),
           nb::arg().none(), nb::arg().none())
      .def_rw("budget", &Tolerance::budget);

  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(nb::init<>())
      .def_rw("session", &VerifyOptions::session)
      .def_rw("inputs", &VerifyOptions::inputs)
      .def_rw("expect", &VerifyOptions::expect)
      .def_rw("answers_from", &VerifyOptions::answers_from)
      .def_rw("against", &VerifyOptions::against)
      .def_rw("tolerance", &VerifyOptions::tolerance)
      .def_rw("save_case", &VerifyOptions::save_case)
      .def_rw("time_runs", &VerifyOptions::time_runs)
      .def("add_answer", &add_answer);

  module.def("verify", &verify_model);
  module.def("closest_values", &closest_values);
  module.def("make_inputs", &made_inputs);
  module.def("available_threads", [] { return Threads(0).count(); });
  module.def("time_in_turns", &time_in_turns);
  module.def("distance", [](nb::handle actual, nb::handle expected) {
    return distance(to_tensor(actual, ""), to_tensor(expected, ""));
  });
  module.def("step_rounding", [](nb::handle array) { return step_rounding(to_tensor(array, "").type()); });
  module.def("format_seconds", &format_seconds);
  module.def("write_text", [](const std::filesystem::path& path, const std::string& text) { write_file(path, text); });
  module.def("render_page", [](const std::string& data) { return render_page(Json::parse(data)); });
}

}  // namespace tindra::python
