#include "tools/quantize/examiner.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/quantize/preparation.hpp"
#include "tools/randomness.hpp"

namespace tindra::quantizing {
namespace {

constexpr double kUsualTop1 = 0.99;
constexpr std::size_t kMostRememberedSamples = 256;

std::vector<GraphPort> outputs_that_count(const Graph& graph) {
  const std::optional<DecoderPorts> decoder = find_decoder(graph);
  const std::vector<bool> is_random = find_random_outputs(graph);
  std::vector<GraphPort> outputs;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    const GraphPort& port = graph.outputs()[i];
    TINDRA_REQUIRE(!is_random[i], kUnsupported,
                   "output '{}' depends on random numbers, so what quantising does to it cannot be measured",
                   printable(port.name));
    const bool is_cache =
        decoder && (std::ranges::count(decoder->caches, port.name, &CachePorts::present) != 0 ||
                    std::ranges::count(decoder->encoder_caches, port.name, &CachePorts::present) != 0);
    if (is_cache || graph.producer(port.value) == nullptr) continue;
    TINDRA_REQUIRE(!is_container(graph.info(port.value).type), kUnsupported,
                   "output '{}' is not a tensor, so no budget can be kept for it. Cut it off with `tindra extract`",
                   printable(port.name));
    outputs.push_back(port);
  }
  TINDRA_REQUIRE(!outputs.empty(), kUnsupported, "the model has no output on which accuracy can be measured");
  return outputs;
}

bool has_nan(const Tensor& tensor) {
  return is_float(tensor.type()) &&
         std::ranges::any_of(convert(tensor, DType::kFloat32).values<float>(), [](float x) { return std::isnan(x); });
}

}  // namespace

Examiner::Examiner(const Model& model, Session original, Samples& samples, const Budget& given, const Budget& usual)
    : original_(std::move(original)), samples_(samples), budget_(given), outputs_(outputs_that_count(model.graph)) {
  for (const GraphPort& port : outputs_) run_options_.outputs.push_back(port.name);
  room_ = constant_bytes(model.graph);
  Closeness any;
  samples.with_check_sample(0, [&](const NamedTensors& inputs) {
    const std::vector<Tensor> expected = expected_for(0, inputs);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      AccuracyMeter meter(outputs_[i].name, given);
      meter.add(expected[i], expected[i]);
      any = worst_of(any, meter.result().measured);
    }
  });
  if (!given.is_given()) budget_ = any.cosine ? usual : Budget{.min_top1 = kUsualTop1};
  require_applicable(budget_, any);
}

std::vector<Tensor> Examiner::expected_for(std::int64_t sample, const NamedTensors& inputs) {
  if (sample < std::ssize(expected_)) return expected_[sample];
  std::vector<Tensor> expected = original_.run(inputs, run_options_);
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    TINDRA_REQUIRE(!has_nan(expected[i]), kInvalidArgument, "the original model gives NaN in output '{}'",
                   printable(outputs_[i].name));
    bytes += expected[i].byte_size();
  }
  if (sample == std::ssize(expected_) && bytes <= room_ && expected_.size() < kMostRememberedSamples) {
    room_ -= bytes;
    expected_.push_back(expected);
  }
  return expected;
}

std::vector<OutputAccuracy> Examiner::examine(const Session& session, std::string_view phase,
                                              const Progress& progress) {
  std::vector<AccuracyMeter> meters;
  meters.reserve(outputs_.size());
  for (const GraphPort& port : outputs_) meters.emplace_back(port.name, budget_);
  for (std::int64_t sample = 0; sample < samples_.check_count(); ++sample) {
    tell(progress, phase, sample, samples_.check_count());
    samples_.with_check_sample(sample, [&](const NamedTensors& inputs) {
      const std::vector<Tensor> expected = expected_for(sample, inputs);
      const std::vector<Tensor> actual = session.run(inputs, run_options_);
      for (std::size_t i = 0; i < meters.size(); ++i) {
        TINDRA_ASSERT(actual[i].type() == expected[i].type());
        meters[i].add(actual[i], expected[i]);
      }
    });
  }
  std::vector<OutputAccuracy> outputs(meters.size());
  std::ranges::transform(meters, outputs.begin(), &AccuracyMeter::result);
  return outputs;
}

std::string Examiner::shortfall(const std::vector<OutputAccuracy>& outputs) const {
  for (const OutputAccuracy& output : outputs) {
    if (const std::string missed = budget_.shortfall(output.measured); !missed.empty())
      return fmt::format("output '{}' has {}", printable(output.name), missed);
    if (const std::string missed = budget_.shortfall(output.assured); !missed.empty())
      return fmt::format("output '{}' may on other samples have {}", printable(output.name), missed);
  }
  return {};
}

}  // namespace tindra::quantizing
