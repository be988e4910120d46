#include "tools/quantize/equalization.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "tensor/shape.hpp"
#include "tools/quantize/smoothing.hpp"
#include "tools/quantize/stages.hpp"
#include "tools/verify/matching.hpp"

namespace tindra::quantizing {
namespace {

struct Link {
  NodeId maker;
  std::vector<ValueId> values;  // From its result to the readers' input.
  std::vector<const Layer*> readers;
  ChannelMoments moments;
  std::vector<float> divisors;
};

// Both give the same whether a channel is divided before or after.
bool passes_factors_on(const Node& node) { return node.is("Relu") || (node.is("MaxPool") && node.outputs.size() == 1); }

// By the readers' input.
std::map<ValueId, Link> find_links(const Graph& graph, const std::vector<Layer>& layers) {
  std::map<NodeId, const Layer*> convolutions;
  for (const Layer& layer : layers) {
    if (layer.ladder.front() == Form::kStatic && layer.uses.size() == 1 && layer.only(Role::kConvolves))
      convolutions[layer.uses.front().node] = &layer;
  }
  std::map<ValueId, Link> links;
  for (const auto& [id, layer] : convolutions) {
    const Node& maker = graph.node(id);
    Link link{id, {maker.output()}};
    const Value* last = &graph.value(maker.output());
    while (!last->is_output() && last->uses.size() == 1 && passes_factors_on(graph.node(last->uses.front().node)))
      last = &graph.value(link.values.emplace_back(graph.node(last->uses.front().node).output()));
    for (const Use use : last->uses) {
      if (convolutions.contains(use.node) && use.slot == 0 && graph.node(use.node).attributes.get_int("group") == 1)
        link.readers.push_back(convolutions.at(use.node));
    }
    const bool has_fixed_bias = maker.input(2) == ValueId::kNone || graph.constant(maker.input(2));
    if (has_fixed_bias && !last->is_output() && link.readers.size() == last->uses.size())
      links.emplace(link.values.back(), link);
  }
  return links;
}

Tensor scaled_along(const Tensor& tensor, int axis, std::span<const float> factors) {
  Tensor scaled = tensor.clone();
  const std::int64_t run = row_major_strides(tensor.shape())[axis];
  float* const values = scaled.mutable_data<float>();
  for (std::int64_t i = 0; i < scaled.size(); ++i) values[i] *= factors[i / run % factors.size()];
  return scaled;
}

void fold_divisors(Graph& graph, const Link& link) {
  const auto scale_weights = [&](ValueId id, int axis, std::span<const float> factors) {
    graph.set_info(id, TensorInfo::of(scaled_along(graph.constant(id), axis, factors)));
  };
  std::vector<float> inverses = link.divisors;
  for (float& factor : inverses) factor = 1 / factor;
  const Node& maker = graph.node(link.maker);
  scale_weights(maker.input(1), 0, inverses);
  // Other nodes may share the bias.
  if (const ValueId bias = maker.input(2); bias != ValueId::kNone)
    graph.set_input(link.maker, 2,
                    graph.add_constant(scaled_along(graph.constant(bias), 0, inverses), graph.value(bias).name));
  for (const Layer* reader : link.readers) scale_weights(reader->weights, 1, link.divisors);
  for (const ValueId id : link.values) graph.rename(id, fmt::format("{}{}", graph.value(id).name, kRescaledMark));
}

}  // namespace

void equalize_channels(Model& model, const std::vector<Layer>& layers, Samples& samples, int threads,
                       const Progress& progress) {
  std::map<ValueId, Link> links = find_links(model.graph, layers);
  if (links.empty()) return;
  std::set<ValueId> watched;
  for (const auto& [id, link] : links) watched.insert(id);
  Stages(model, layers, watched, threads)
      .show_calibration(samples, "evening out channels", progress,
                        [&](ValueId id, const Tensor& tensor) { links.at(id).moments.add(tensor, 1); });
  for (auto& [id, link] : links) link.divisors = choose_divisors(link.moments, model.graph, link.readers);
  for (const auto& [id, link] : links) {
    if (!link.divisors.empty()) fold_divisors(model.graph, link);
  }
}

}  // namespace tindra::quantizing
