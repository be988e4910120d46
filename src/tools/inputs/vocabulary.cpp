#include "tools/inputs/vocabulary.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/contrib/contrib.hpp"
#include "ops/evaluate.hpp"
#include "ops/ml/ml.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// The keys that the node looks its input up in, if they are of that type's kind.
Tensor keys_of_encoder(const Node& node, DType type) {
  if (node.op->domain != kMlDomain && !node.is("TfIdfVectorizer")) return {};
  for (const Attribute& attribute : node.attributes) {
    const std::string_view name = attribute.name;
    if (!name.starts_with("cats_") && !name.starts_with("keys_") && !name.starts_with("pool_") &&
        !name.ends_with("_vocabulary") && name != "classes_strings")
      continue;
    const Tensor keys = list_as_tensor(&attribute.value);
    if (keys.size() != 0 && (keys.type() == DType::kString) == (type == DType::kString)) return convert(keys, type);
  }
  return {};
}

// By value: which of the input's elements each of its own comes from, or -1.
using Origins = std::unordered_map<ValueId, Tensor>;

// Runs a node that only moves elements on their origins. Gives nothing for any other.
std::vector<Tensor> origins_after(const Graph& graph, const Node& node, const Origins& origins) {
  const bool reads_first = origins.contains(node.input(0));
  if (reads_first && (node.is("Cast") || node.is("StringNormalizer") || node.is(kContribDomain, "Tokenizer")))
    return {origins.at(node.input(0))};
  const bool moves = node.op->def->has(kReshapes) || node.op->def->has(kPassesElementsOn) || node.is("Gather") ||
                     node.is(kMlDomain, "ArrayFeatureExtractor");
  if (!moves || (!reads_first && !node.is("Concat"))) return {};
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) {
    Tensor& input = inputs.emplace_back(origins.contains(id) ? origins.at(id) : graph.constant(id));
    if (!node.is("Concat") || origins.contains(id)) continue;
    input = Tensor(DType::kInt64, graph.info(id).fixed_shape().value_or(Shape{}));
    std::fill_n(input.mutable_data<std::int64_t>(), input.size(), -1);
  }
  try {
    return evaluate_node(node, inputs, {});
  } catch (const Error&) {
    // Words have another shape than the texts that they come from.
    return {origins.at(*std::ranges::find_if(node.inputs, [&](ValueId id) { return origins.contains(id); }))};
  }
}

}  // namespace

Tensor keys_for_map(const Graph& graph, const GraphPort& port) {
  for (const Use use : graph.value(port.value).uses) {
    if (Tensor keys = keys_of_encoder(graph.node(use.node), port.type.key)) return keys;
  }
  if (port.type.key == DType::kString) return Tensor::of({4}, Strings{"0", "1", "2", "3"});
  return convert(Tensor::of({4}, Ints{0, 1, 2, 3}), port.type.key);
}

bool use_known_categories(const Graph& graph, ValueId input, Tensor& tensor, std::mt19937_64& random) {
  const auto is_encoder = [&](NodeId id) { return static_cast<bool>(keys_of_encoder(graph.node(id), tensor.type())); };
  if (std::ranges::none_of(graph.nodes(), is_encoder)) return false;
  Ints places(tensor.size());
  std::iota(places.begin(), places.end(), 0);
  Origins origins = {{input, Tensor::of(tensor.shape(), places)}};
  bool has_replaced = false;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op->def == nullptr || std::ranges::none_of(node.inputs, [&](ValueId in) { return origins.contains(in); }))
      continue;
    if (const Tensor keys = keys_of_encoder(node, tensor.type()); keys && origins.contains(node.input(0))) {
      for (const std::int64_t place : to_int64s(origins.at(node.input(0)))) {
        if (place < 0 || place >= tensor.size()) continue;
        copy_run(keys, static_cast<std::int64_t>(random() % keys.size()), tensor, place, 1);
        has_replaced = true;
      }
      continue;
    }
    const std::vector<Tensor> moved = origins_after(graph, node, origins);
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (moved[i] && node.output(static_cast<int>(i)) != ValueId::kNone) origins[node.outputs[i]] = moved[i];
    }
  }
  return has_replaced;
}

}  // namespace tindra
