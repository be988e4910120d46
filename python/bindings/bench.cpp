#include "tools/bench/bench.hpp"

#include <nlohmann/json.hpp>

#include "bindings/bindings.hpp"
#include "tools/report/report.hpp"

namespace tindra::python {
namespace {

nb::tuple bench_models(const std::vector<ModelSource>& models, const SessionOptions& session,
                       const InputOptions& inputs, const std::vector<int>& threads,
                       const std::vector<std::int64_t>& batches, double time_limit, bool profile,
                       const std::optional<std::filesystem::path>& trace, std::int64_t prompt, std::int64_t tokens,
                       const std::vector<int>& simulate) {
  BenchOptions options{
      session, inputs, threads, batches, time_limit, profile || trace.has_value(), [](double) { check_interrupt(); }};
  options.prompt_tokens = prompt;
  options.new_tokens = tokens;
  options.simulated_cores = simulate;
  const BenchReport result = without_gil([&] { return run_bench(models, options); });
  if (trace) write_trace(*trace, result);
  return report(to_json(result), to_text(result), page_data(result));
}

}  // namespace

void bind_bench(nb::module_& module) {
  module.def("bench", &bench_models, nb::arg("models"), nb::arg("session"), nb::arg("inputs"), nb::arg("threads"),
             nb::arg("batches"), nb::arg("time_limit"), nb::arg("profile"), nb::arg("trace").none(), nb::arg("prompt"),
             nb::arg("tokens"), nb::arg("simulate"));
}

}  // namespace tindra::python
