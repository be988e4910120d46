#include "tools/quantize/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/read/external_locations.hpp"
#include "formats/onnx/write/writer.hpp"
#include "ops/quantization.hpp"
#include "passes/subgraphs.hpp"
#include "runtime/load/load.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/quantize/equalization.hpp"
#include "tools/quantize/float16_form.hpp"
#include "tools/quantize/preparation.hpp"
#include "tools/quantize/probes.hpp"
#include "tools/quantize/search.hpp"
#include "tools/quantize/speed.hpp"
#include "tools/stopwatch.hpp"

namespace tindra::quantizing {
namespace {

// A result must be smaller than the original by this share of its weights.
constexpr double kLeastGain = 0.01;

Budget usual_budget(Goal goal) {
  return {.min_cosine = goal == Goal::kFloat16 ? 0.9999 : goal == Goal::kInt8 ? 0.99 : 0.98};
}

std::size_t stored_bytes(const ModelSource& source) {
  if (!source.is_file()) return source.bytes().size();
  const auto size_or_zero = [](const std::filesystem::path& path) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    return error ? 0 : static_cast<std::size_t>(size);
  };
  std::size_t bytes = size_or_zero(source.path());
  for (const std::string& location : external_data_locations(source.path()))
    bytes += size_or_zero(source.path().parent_path() / location);
  return bytes;
}

bool has_choice(const Layer& layer) { return layer.ladder.front() != Form::kFloat32; }

[[noreturn]] void refuse_model_without_layers(const Graph& graph) {
  std::string_view cause =
      "no Conv, MatMul, Gemm or Gather has float32 weights of a size and a use that can be quantised";
  for (const NodeId id : graph.nodes()) {
    if (has_subgraphs(graph.node(id))) cause = "weights that are used inside an If, a Loop or a Scan are not reached";
    if (quantization_of(graph.node(id)).is_involved())
      cause = "it is quantised already. Start from its float32 original";
  }
  fail(ErrorCode::kUnsupported, "the model has nothing to quantise: {}", cause);
}

class Quantizer {
 public:
  Quantizer(const ModelSource& source, const QuantizeOptions& options)
      : options_(options),
        report_{.model = source.label(), .goal = options.goal, .is_usual_budget = !options.budget.is_given()},
        model_(read(source)),
        is_decoder_(find_decoder(model_.graph)),
        layers_(find_layers(model_, {options.goal, !options.data.empty(), is_decoder_})),
        samples_(model_, options.data, options.fitting),
        examiner_(model_, open(model_.clone()), samples_, options.budget, usual_budget(options.goal)) {
    if (std::ranges::none_of(layers_, has_choice)) refuse_model_without_layers(model_.graph);
    report_.bytes_before = stored_bytes(source);
    report_.budget = examiner_.budget();
    report_.has_data = !samples_.are_made_up();
    report_.calibration_samples = samples_.calibration_count();
    report_.check_samples = samples_.check_count();
    report_.warnings = model_.warnings;
    std::ranges::copy(samples_.notes(), std::back_inserter(report_.notes));
    std::ranges::copy(samples_.warnings(), std::back_inserter(report_.warnings));
  }

  QuantizeReport run(const std::filesystem::path& destination) {
    equalize_channels(model_, layers_, samples_, options_.threads, options_.progress);
    Calibration calibration = calibrate(model_, layers_, samples_, options_.threads, options_.progress);
    if (options_.goal == Goal::kFloat16) keep_unsuited_layers(calibration);
    note_layers_left();
    Variants variants(model_, layers_, std::move(calibration), options_.threads, options_.progress);
    const Forms forms = choose_forms(variants);
    const Model result = variants.make(forms, Purpose::kFile);
    const auto original_bytes = static_cast<double>(constant_bytes(model_.graph));
    if (static_cast<double>(constant_bytes(result.graph)) > (1 - kLeastGain) * original_bytes) {
      report_.failure = !last_shortfall_.empty()    ? "with any gain in size, " + last_shortfall_
                        : report_.overflows.empty() ? "the layers that can be quantised hold too little of the weights"
                                                    : "the layers that hold its weights would overflow in float16";
    } else {
      check_and_write(result, destination);
    }
    return std::move(report_);
  }

 private:
  Model read(const ModelSource& source) {
    Model model = source.read();
    return with_context([&] { return source.label(); },
                        [&] { return prepare_model(std::move(model), options_.threads, report_.notes); });
  }

  Session open(Model model) const { return open_session(std::move(model), {.threads = options_.threads}); }

  void keep_unsuited_layers(const Calibration& calibration) {
    const Graph& graph = model_.graph;
    for (const auto& [id, largest] : find_overflows(graph, layers_, calibration))
      report_.overflows.push_back({std::string(graph.node(id).name), graph.node(id).op->name, largest});
    const auto suits = [&](const WeightUse& use) { return suits_float16(graph, graph.node(use.node), calibration); };
    for (Layer& layer : layers_) {
      if (!std::ranges::all_of(layer.uses, suits)) layer.ladder.fill(Form::kFloat32);
    }
  }

  void note_layers_left() {
    std::map<std::string, double> bytes_by_operator;
    bool has_slow_convolutions = false;
    for (const Layer& layer : layers_) {
      if (!has_choice(layer)) bytes_by_operator[layer.operation] += bytes_of(layer, Form::kFloat32);
      has_slow_convolutions |= layer.only(Role::kConvolves) && layer.ladder.front() == Form::kWeights8;
    }
    for (const auto& [operation, bytes] : bytes_by_operator) {
      report_.notes.push_back(fmt::format("{} of weights in {} nodes cannot become {}, and stay float32",
                                          format_bytes(static_cast<std::size_t>(bytes)), printable(operation),
                                          goal_name(options_.goal)));
    }
    if (options_.goal == Goal::kInt8 && opset_of(model_) < kOpsetOfStaticQuantization) {
      report_.notes.push_back(
          fmt::format("in opset {}, only the weights can be 8-bit. To be faster too, convert the "
                      "model to opset 11 or newer with onnx.version_converter",
                      opset_of(model_)));
    } else if (has_slow_convolutions && !is_decoder_) {
      report_.notes.emplace_back("convolutions get 8-bit weights only. To be faster too, they need int8 with data");
    }
  }

  Forms choose_forms(Variants& variants) {
    LayerTimes times;
    samples_.with_calibration_sample(0, [&](const NamedTensors& inputs) {
      times = time_layers(examiner_.original(), model_.graph, layers_, inputs);
    });
    int trials = 0;
    const auto meets_budget = [&](const Forms& forms) {
      const std::string phase = fmt::format("checking mix {}", ++trials);
      std::vector<OutputAccuracy> outputs =
          examiner_.examine(open(variants.make(forms, Purpose::kMeasuring)), phase, options_.progress);
      std::string shortfall = examiner_.shortfall(outputs);
      if (shortfall.empty()) return true;
      report_.outputs = std::move(outputs);
      last_shortfall_ = std::move(shortfall);
      return false;
    };
    const auto damage = [&](const Forms& forms) {
      return measure_damage(variants, forms, examiner_, samples_, times.flops, options_.threads, options_.progress);
    };
    const SearchResult found = search_forms(layers_, {times.seconds, meets_budget, damage});

    std::vector<std::size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return found.cost[i]; });
    for (const std::size_t i : order) {
      const Layer& layer = layers_[i];
      if (!has_choice(layer)) continue;
      report_.layers.push_back({layer.name, layer.operation, layer.ladder.front(), found.forms[i],
                                std::sqrt(found.damage[i]), times.seconds[i], bytes_of(layer, Form::kFloat32),
                                bytes_of(layer, found.forms[i])});
    }
    return found.forms;
  }

  // The figures that are reported are those of the very model that is written.
  void check_and_write(const Model& result, const std::filesystem::path& destination) {
    const Session session = open(result.clone());
    report_.outputs = examiner_.examine(session, "checking the result", options_.progress);
    for (const OutputAccuracy& output : report_.outputs) {
      if (const std::string missed = report_.budget.shortfall(output.measured); !missed.empty()) {
        report_.failure = fmt::format("in the last check, output '{}' has {}", printable(output.name), missed);
        return;
      }
      warn_of_few_rows(output);
    }
    if (options_.time_limit > 0) {
      samples_.with_check_sample(0, [&](const NamedTensors& inputs) {
        report_.speed = compare_speed(examiner_.original(), session, inputs, is_decoder_, options_);
      });
      if (report_.speed->speedup.verdict == Verdict::kSlower)
        report_.warnings.emplace_back("the result is smaller, but on this machine it is slower than the original");
    }
    const WrittenModel written = write_onnx(result, destination, {options_.external_data});
    report_.written = destination;
    report_.data_file = written.data_file;
    report_.bytes_after = written.bytes;
  }

  // If all of n rows agree, up to 3 in n of other rows may well not.
  void warn_of_few_rows(const OutputAccuracy& output) {
    const std::optional<double>& least = report_.budget.min_top1;
    if (!least || !output.measured.top1 || static_cast<double>(output.rows) * (1 - *least) >= 3) return;
    report_.warnings.push_back(
        fmt::format("output '{}' was checked on {} rows, which are too few to show a top-1 agreement of {:g}%",
                    printable(output.name), output.rows, 100 * *least));
  }

  const QuantizeOptions& options_;
  QuantizeReport report_;
  Model model_;
  bool is_decoder_;
  std::vector<Layer> layers_;
  Samples samples_;
  Examiner examiner_;
  std::string last_shortfall_;
};

}  // namespace
}  // namespace tindra::quantizing

namespace tindra {

QuantizeReport quantize(const ModelSource& source, const std::filesystem::path& destination,
                        const QuantizeOptions& options) {
  require_valid(options.budget);
  TINDRA_REQUIRE(std::isfinite(options.time_limit) && options.time_limit >= 0, kInvalidArgument,
                 "the time limit must be 0 or more seconds, not {}", options.time_limit);
  const Stopwatch stopwatch;
  QuantizeReport report = quantizing::Quantizer(source, options).run(destination);
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace tindra
