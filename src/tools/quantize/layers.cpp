#include "tools/quantize/layers.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ops/op.hpp"
#include "passes/operands.hpp"

namespace tindra::quantizing {
namespace {

// Below this, scales and nodes outweigh what is saved. A convolution counts at any size, as it lies between others.
constexpr std::int64_t kFewestWeights = 1024;
constexpr std::int64_t kLeastDepth = 16;
constexpr std::int64_t kBlockOfNibbles = 32;
constexpr std::int64_t kBlockOfBytes = 64;
constexpr int kOpsetOfDynamicQuantization = 11;

// One use of a constant, perhaps through a Transpose.
struct Reading {
  Role role = Role::kOther;
  bool is_stored_by_column = false;
};

Reading reading_of(const Graph& graph, const Node& node, int slot, int rank, bool is_transposed) {
  const Attributes& attributes = node.attributes;
  if (node.is("Conv") && slot == 1 && rank >= 3) return {Role::kConvolves, true};
  if (rank != 2) return {};
  if (node.is("Gather") && slot == 0 && attributes.get_int("axis") % 2 == 0) return {Role::kLooksUp, !is_transposed};
  if (node.is("MatMul") && slot == 1 && graph.info(node.input(0)).rank() != 1)
    return {Role::kMultiplies, is_transposed};
  if (node.is("Gemm") && slot == 1 && !attributes.get_flag("transA") && attributes.get_float("alpha") == 1 &&
      attributes.get_float("beta") == 1)
    return {Role::kMultiplies, is_transposed != attributes.get_flag("transB")};
  return {};
}

bool transposes_constant(const Graph& graph, const Node* node) {
  return node != nullptr && node->is("Transpose") && graph.constant(node->input(0)).rank() == 2 &&
         permutation_of(graph, *node) == Ints{1, 0};
}

// Every float32 constant of two or more axes, with its uses.
std::vector<Layer> collect_weights(const Graph& graph) {
  std::vector<Layer> layers;
  std::map<ValueId, std::size_t> places;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (transposes_constant(graph, &node)) continue;
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
      const Node* before = node.inputs[slot] != ValueId::kNone ? graph.producer(node.inputs[slot]) : nullptr;
      const bool is_transposed = transposes_constant(graph, before);
      const ValueId weights = is_transposed ? before->input(0) : node.inputs[slot];
      const Tensor& tensor = graph.constant(weights);
      if (tensor.type() != DType::kFloat32 || tensor.rank() < 2 || tensor.size() == 0) continue;
      const Reading reading = reading_of(graph, node, slot, tensor.rank(), is_transposed);
      const auto [place, is_new] = places.emplace(weights, layers.size());
      if (is_new) {
        const std::int64_t columns = reading.is_stored_by_column ? tensor.shape().front() : tensor.shape().back();
        layers.push_back({.name = std::string(node.name),
                          .operation = node.op->name,
                          .weights = weights,
                          .columns = columns,
                          .depth = tensor.size() / columns,
                          .is_stored_by_column = reading.is_stored_by_column});
      }
      Layer& layer = layers[place->second];
      layer.uses.push_back(
          {id, reading.is_stored_by_column == layer.is_stored_by_column ? reading.role : Role::kOther});
      if (is_transposed) layer.transposes.push_back(graph.value(node.inputs[slot]).producer);
    }
  }
  return layers;
}

bool can_be_integers(const Graph& graph, const Layer& layer) {
  if (layer.has(Role::kOther) || graph.value(layer.weights).is_output()) return false;
  // A table that a product shares is held in blocks, which a look-up cannot pad.
  const bool is_tied = layer.has(Role::kLooksUp) && layer.has(Role::kMultiplies);
  if (!layer.only(Role::kConvolves) && (layer.depth < kLeastDepth || (is_tied && layer.depth % kBlockOfNibbles != 0)))
    return false;
  return std::ranges::all_of(graph.constant(layer.weights).values<float>(), [](float w) { return std::isfinite(w); });
}

Form smallest_form(const Model& model, const Layer& layer, const LadderOptions& options) {
  const bool convolves = layer.only(Role::kConvolves);
  if (options.goal == Goal::kInt4) {
    const bool fills_blocks = layer.depth % kBlockOfNibbles == 0 || layer.only(Role::kMultiplies);
    return !convolves && fills_blocks ? Form::kWeights4 : Form::kWeights8;
  }
  // A decoder's speed is the size of its weights, and its activations have outliers that no one grid can hold.
  if (options.is_decoder || layer.has(Role::kLooksUp)) return Form::kWeights8;
  if (options.has_data && opset_of(model) >= kOpsetOfStaticQuantization) return Form::kStatic;
  // ConvInteger is slower than a float convolution in onnxruntime.
  return convolves || opset_of(model) < kOpsetOfDynamicQuantization ? Form::kWeights8 : Form::kDynamic;
}

}  // namespace

bool Layer::has(Role role) const { return std::ranges::count(uses, role, &WeightUse::role) != 0; }
bool Layer::only(Role role) const { return std::ranges::count(uses, role, &WeightUse::role) == std::ssize(uses); }

std::vector<Layer> find_layers(const Model& model, const LadderOptions& options) {
  std::vector<Layer> layers;
  std::set<NodeId> taken;  // A node with two weights, such as an LSTM, is one layer.
  for (Layer& layer : collect_weights(model.graph)) {
    const auto is_taken = [&](const WeightUse& use) { return use.role == Role::kOther && taken.contains(use.node); };
    const bool is_small = layer.columns * layer.depth < kFewestWeights && !layer.only(Role::kConvolves);
    if (is_small || std::ranges::all_of(layer.uses, is_taken)) continue;
    for (const WeightUse& use : layer.uses) taken.insert(use.node);
    if (options.goal == Goal::kFloat16) {
      layer.ladder = {Form::kFloat16, Form::kFloat16, Form::kFloat32};
    } else if (can_be_integers(model.graph, layer)) {
      layer.ladder = {smallest_form(model, layer, options), Form::kWeights8, Form::kFloat32};
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

Tensor columns_of(const Graph& graph, const Layer& layer) {
  const Tensor& stored = graph.constant(layer.weights);
  const std::int64_t channels = layer.only(Role::kConvolves) ? stored.shape()[1] : layer.depth;
  const std::int64_t taps = layer.depth / channels;
  if (layer.is_stored_by_column && taps == 1) return stored.reshaped({layer.columns, layer.depth});
  Tensor matrix(DType::kFloat32, {layer.columns, layer.depth});
  const float* const from = stored.data<float>();
  float* const to = matrix.mutable_data<float>();
  for (std::int64_t column = 0; column < layer.columns; ++column) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t k = channel * taps + tap;
        to[column * layer.depth + tap * channels + channel] =
            from[layer.is_stored_by_column ? column * layer.depth + k : k * layer.columns + column];
      }
    }
  }
  return matrix;
}

std::int64_t block_of(const Layer& layer, Form form) {
  if (form == Form::kWeights4) return kBlockOfNibbles;
  if (form != Form::kWeights8 || !layer.has(Role::kMultiplies)) return 0;
  return layer.depth % kBlockOfBytes == 0 ? kBlockOfBytes : kBlockOfNibbles;
}

double bytes_of(const Layer& layer, Form form) {
  const auto weights = static_cast<double>(layer.columns * layer.depth);
  if (form == Form::kFloat32 || form == Form::kFloat16) return weights * (form == Form::kFloat32 ? 4 : 2);
  const auto block = static_cast<double>(block_of(layer, form));
  const double scale_bytes = block > 0 ? 2 * weights / block : 4 * static_cast<double>(layer.columns);
  return weights * (form == Form::kWeights4 ? 0.5 : 1) + scale_bytes;
}

int opset_of(const Model& model) {
  const auto own = model.metadata.opsets.find("");
  return own != model.metadata.opsets.end() ? own->second : 0;
}

std::vector<bool> find_values_after_layers(const Graph& graph, const std::vector<Layer>& layers) {
  std::set<NodeId> layer_nodes;
  for (const Layer& layer : layers) {
    for (const WeightUse& use : layer.uses) layer_nodes.insert(use.node);
  }
  std::vector<bool> is_after(graph.value_id_limit());
  const auto is_reached = [&](ValueId id) { return id != ValueId::kNone && is_after[index_of(id)]; };
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const bool reads_elements = !node.op->def->has(kReadsOnlyShapes);
    if (!layer_nodes.contains(id) && !(reads_elements && std::ranges::any_of(node.inputs, is_reached))) continue;
    for (const ValueId output : node.outputs) {
      if (output != ValueId::kNone) is_after[index_of(output)] = true;
    }
  }
  return is_after;
}

}  // namespace tindra::quantizing
