#include "tools/quantize/calibration.hpp"

#include <algorithm>

#include "tools/quantize/byte_region.hpp"
#include "tools/quantize/smoothing.hpp"
#include "tools/quantize/stages.hpp"

namespace tindra::quantizing {
namespace {

constexpr std::int64_t kLongestSpan = 2048;
constexpr std::int64_t kShortestSpan = 64;
constexpr std::int64_t kMostCorrelationBytes = std::int64_t{1} << 30U;

// The largest values in a transformer are no strays: they mark the tokens that attention rests on.
constexpr double kWeightOfClippingInProducts = 32;

class Calibrator {
 public:
  Calibrator(const Model& model, const std::vector<Layer>& layers, Samples& samples, int threads,
             const Progress& progress)
      : model_(model), graph_(model.graph), layers_(layers), samples_(samples), threads_(threads), progress_(progress) {
    for (const Layer& layer : layers) forms_.push_back(layer.ladder.front());
    region_ = find_byte_region(graph_, layers, forms_);
  }

  Calibration run() {
    choose_grid_values();
    if (std::ranges::count(forms_, Form::kFloat16) != 0) choose_all_floats();
    if (!samples_.are_made_up()) choose_layer_inputs();
    if (watched_.empty()) return {};
    const Stages stages(model_, layers_, watched_, threads_);
    measure_moments(stages);
    if (!histograms_.empty()) {
      choose_smoothing();
      measure_histograms(stages);
    }
    return std::move(result_);
  }

 private:
  void watch(ValueId id) {
    result_.ranges[id];
    if (graph_.constant(id)) {
      result_.ranges[id].include(graph_.constant(id).values<float>());
    } else {
      watched_.insert(id);
    }
  }

  void choose_grid_values() {
    std::set<ValueId> values = region_.made;
    for (const NodeId id : region_.readers) {
      const Node& reader = graph_.node(id);
      values.insert(reader.inputs.begin(), reader.inputs.begin() + activation_count(reader));
    }
    for (const ValueId id : values) {
      watch(id);
      histograms_.emplace(id, Range());
    }
  }

  // Those of every node that might become float16.
  void choose_all_floats() {
    const std::vector<bool> is_after_layer = find_values_after_layers(graph_, layers_);
    for (const NodeId id : graph_.nodes()) {
      const Node& node = graph_.node(id);
      if (node.output() == ValueId::kNone || !is_after_layer[index_of(node.output())]) continue;
      for (const ValueList* values : {&node.inputs, &node.outputs}) {
        for (const ValueId value : *values) {
          if (graph_.info(value).type == DType::kFloat32 && !result_.ranges.contains(value)) watch(value);
        }
      }
    }
  }

  void choose_layer_inputs() {
    std::map<ValueId, std::int64_t> depths;
    for (const Layer& layer : layers_) {
      const Form form = layer.ladder.front();
      if (form == Form::kFloat32 || form == Form::kFloat16) continue;
      for (const WeightUse& use : layer.uses) {
        const ValueId input = graph_.node(use.node).input(0);
        if (use.role == Role::kConvolves) {
          result_.convolved[input];
          watch(input);
        } else if (use.role == Role::kMultiplies) {
          result_.multiplied[input];
          watch(input);
          depths[input] = layer.depth;
        }
      }
    }
    const auto bytes_with = [&](std::int64_t span) {
      std::int64_t bytes = 0;
      for (const auto& [input, depth] : depths) bytes += 4 * depth * std::min(depth, span);
      return bytes;
    };
    std::int64_t span = kLongestSpan;
    while (span > kShortestSpan && bytes_with(span) > kMostCorrelationBytes) span /= 2;
    for (const auto& [input, depth] : depths) result_.correlations.try_emplace(input, depth, span);
  }

  void measure_moments(const Stages& stages) {
    const Session column_products = open_column_products(threads_);
    stages.show_calibration(samples_, "calibrating", progress_, [&](ValueId id, const Tensor& tensor) {
      result_.ranges.at(id).include(tensor.values<float>());
      if (result_.convolved.contains(id)) result_.convolved.at(id).add(tensor, 1);
      if (result_.multiplied.contains(id)) result_.multiplied.at(id).add(tensor, -1);
      if (result_.correlations.contains(id)) result_.correlations.at(id).add(tensor, column_products);
    });
    for (auto& [id, correlations] : result_.correlations) correlations.finish(column_products);
  }

  // An input is divided for all the products that read it, so none of them may share its weights.
  void choose_smoothing() {
    std::map<ValueId, std::vector<const Layer*>> readers;
    for (const Layer& layer : layers_) {
      if (layer.ladder.front() != Form::kStatic) continue;
      for (const WeightUse& use : layer.uses) readers[graph_.node(use.node).input(0)].push_back(&layer);
    }
    const auto is_lone_product = [](const Layer* layer) {
      return layer->uses.size() == 1 && layer->only(Role::kMultiplies);
    };
    for (const auto& [input, layers] : readers) {
      if (region_.made.contains(input) || !std::ranges::all_of(layers, is_lone_product)) continue;
      const ChannelMoments& moments = result_.multiplied.at(input);
      std::vector<float> divisors = choose_divisors(moments, graph_, layers);
      if (divisors.empty()) continue;
      Range& range = result_.ranges.at(input) = {};
      for (std::size_t k = 0; k < divisors.size(); ++k)
        range.include(std::array{moments.range(k).low / divisors[k], moments.range(k).high / divisors[k]});
      result_.divisors[input] = std::move(divisors);
    }
  }

  void measure_histograms(const Stages& stages) {
    for (auto& [id, histogram] : histograms_) histogram = Histogram(result_.ranges.at(id));
    stages.show_calibration(samples_, "choosing ranges", progress_, [&](ValueId id, const Tensor& tensor) {
      if (!histograms_.contains(id)) return;
      Histogram& histogram = histograms_.at(id);
      if (!result_.divisors.contains(id)) return histogram.add(tensor.values<float>());
      const std::vector<float>& divisors = result_.divisors.at(id);
      std::vector<float> row(divisors.size());
      for (std::span<const float> rest = tensor.values<float>(); !rest.empty(); rest = rest.subspan(row.size())) {
        std::ranges::transform(rest, divisors, row.begin(), std::divides());
        histogram.add(row);
      }
    });
    for (const auto& [id, histogram] : histograms_)
      result_.grids[id] = histogram.best_grid(result_.multiplied.contains(id) ? kWeightOfClippingInProducts : 1);
    share_grids(graph_, region_, result_.grids);
  }

  const Model& model_;
  const Graph& graph_;
  const std::vector<Layer>& layers_;
  Samples& samples_;
  int threads_;
  const Progress& progress_;
  Forms forms_;
  ByteRegion region_;
  std::set<ValueId> watched_;
  std::map<ValueId, Histogram> histograms_;
  Calibration result_;
};

}  // namespace

Calibration calibrate(const Model& model, const std::vector<Layer>& layers, Samples& samples, int threads,
                      const Progress& progress) {
  return Calibrator(model, layers, samples, threads, progress).run();
}

}  // namespace tindra::quantizing
