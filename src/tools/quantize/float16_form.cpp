#include "tools/quantize/float16_form.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"
#include "ops/evaluate.hpp"
#include "ops/quantization.hpp"
#include "passes/subgraphs.hpp"
#include "tensor/dtype.hpp"

namespace tindra::quantizing {
namespace {

// Other inputs may give larger values than calibration saw.
constexpr float kLargestSafeHalf = 65504.0F / 2;

// Float16 has four bits for this, and none for the epsilon of some norms.
constexpr float kSmallestSafeHalf = 1e-6F;

// Tindra computes these in float16, but ONNX does not allow it in every opset, or their numbers are coordinates.
constexpr std::array<std::string_view, 9> kFloat32Operators = {
    "BitCast", "Celu", "CumSum", "GridSample", "IsInf", "NonMaxSuppression", "OneHot", "Range", "RoiAlign"};

bool becomes_half(const Graph& graph, const Node& node, int slot) {
  const bool is_scale = slot > 0 && (node.is("Resize") || node.is("Upsample"));
  return graph.info(node.inputs[slot]).type == DType::kFloat32 && !is_scale;
}

// The largest magnitude in each of the node's inputs and outputs.
std::vector<float> magnitudes_at(const Node& node, const Calibration& calibration) {
  std::vector<float> magnitudes;
  for (const ValueList* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) {
      if (calibration.ranges.contains(id)) magnitudes.push_back(calibration.ranges.at(id).magnitude());
    }
  }
  return magnitudes;
}

// The types of the node's outputs once its inputs are float16. Empty if it cannot take those.
std::vector<DType> types_in_float16(const Graph& graph, const Node& node) {
  std::vector<TensorInfo> infos(node.inputs.size());
  std::vector<const TensorInfo*> inputs = input_infos(graph, node);
  for (int slot = 0; slot < std::ssize(infos); ++slot) {
    if (inputs[slot] != nullptr && !is_plain(inputs[slot]->type)) return {};
    if (becomes_half(graph, node, slot)) inputs[slot] = &(infos[slot] = {DType::kFloat16, inputs[slot]->shape});
  }
  std::vector<DType> types;
  try {
    for (const TensorInfo& info : infer_node(node, inputs)) types.push_back(info.type);
  } catch (const Error&) {
    return {};
  }
  // Without its type, as after an input of unknown rank, a result could not be cast back.
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (node.outputs[i] != ValueId::kNone && (types[i] == DType::kUnknown || is_container(types[i]))) return {};
  }
  return types;
}

class HalfWriter {
 public:
  explicit HalfWriter(Editor& editor) : editor_(editor), original_(editor.original()) {}

  void store(ValueId weights, const Tensor& halves) {
    halves_[weights] = editor_.graph().add_constant(halves, name(weights));
  }

  bool reads_half_result(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return results_.contains(id); });
  }

  void convert(NodeId id) {
    const Node& node = original_.node(id);
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
      if (becomes_half(original_, node, slot)) editor_.graph().set_input(id, slot, half_of(node.inputs[slot]));
    }
    const std::vector<DType> types = types_in_float16(original_, node);
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (types[i] == DType::kFloat16 && original_.info(node.outputs[i]).type == DType::kFloat32)
        convert_result(node, node.outputs[i]);
    }
  }

 private:
  std::string_view name(ValueId id) const { return original_.value(id).name; }

  ValueId half_of(ValueId id) {
    if (halves_.contains(id)) return halves_.at(id);
    editor_.name_after(id);
    const Tensor& constant = original_.constant(id);
    return halves_[id] =
               constant ? editor_.constant(to_float16(constant), "float16") : editor_.cast(id, DType::kFloat16);
  }

  // The float32 value becomes a Cast of the new one, which goes again unless something reads it.
  void convert_result(const Node& node, ValueId id) {
    editor_.name_after(id);
    ValueId half = editor_.detach(id, "float16");
    if (!original_.value(id).is_output()) {
      editor_.graph().rename(half, name(id));
      editor_.graph().rename(id, fmt::format("{}_float32", name(id)));
    }
    // Tindra computes float16 in float32, and rounds only at a Cast.
    const bool is_weights = node.is("Transpose") && original_.constant(node.input(0));
    if (editor_.purpose() != Purpose::kFile && !is_weights) half = editor_.cast(half, DType::kFloat16);
    editor_.cast(half, DType::kFloat32, id);
    if (editor_.purpose() == Purpose::kProbing && !is_weights) return;
    halves_[id] = half;
    results_.insert(id);
  }

  Editor& editor_;
  const Graph& original_;
  std::map<ValueId, ValueId> halves_;
  std::set<ValueId> results_;  // Those that a float16 node makes.
};

}  // namespace

std::map<NodeId, float> find_overflows(const Graph& graph, const std::vector<Layer>& layers,
                                       const Calibration& calibration) {
  const std::vector<bool> is_after_layer = find_values_after_layers(graph, layers);
  std::map<NodeId, float> overflows;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    if (node.output() == ValueId::kNone || !is_after_layer[index_of(node.output())]) continue;
    for (const float magnitude : magnitudes_at(node, calibration)) {
      if (magnitude > kLargestSafeHalf) overflows[id] = std::max(overflows[id], magnitude);
    }
  }
  return overflows;
}

bool suits_float16(const Graph& graph, const Node& node, const Calibration& calibration) {
  const auto is_safe = [](float size) { return size == 0 || (size >= kSmallestSafeHalf && size <= kLargestSafeHalf); };
  return node.op->domain.empty() && !node.op->def->has(kRandom) && !has_subgraphs(node) &&
         !quantization_of(node).is_involved() && std::ranges::count(kFloat32Operators, node.op->name) == 0 &&
         node.output() != ValueId::kNone && std::ranges::all_of(magnitudes_at(node, calibration), is_safe) &&
         !types_in_float16(graph, node).empty();
}

void write_float16_form(Editor& editor, const std::vector<Layer>& layers, const Forms& forms,
                        const std::vector<const StoredWeights*>& weights, const Calibration& calibration) {
  HalfWriter writer(editor);
  std::map<NodeId, bool> is_half;  // For the nodes of layers.
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (forms[i] == Form::kFloat16) writer.store(layers[i].weights, weights[i]->values);
    for (const WeightUse& use : layers[i].uses) is_half[use.node] = forms[i] == Form::kFloat16;
    for (const NodeId id : layers[i].transposes) is_half[id] = forms[i] == Form::kFloat16;
  }
  const Graph& graph = editor.original();
  // What joins a float32 input stays float32, or a decoder's whole cache would be converted twice for every token.
  std::set<ValueId> from_inputs;
  for (const GraphPort& port : graph.inputs()) {
    if (port.type.element == DType::kFloat32) from_inputs.insert(port.value);
  }
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (is_half.contains(id)) {
      if (is_half.at(id)) writer.convert(id);
    } else if (std::ranges::any_of(node.inputs, [&](ValueId input) { return from_inputs.contains(input); })) {
      for (const ValueId output : node.outputs) {
        if (graph.info(output).type == DType::kFloat32) from_inputs.insert(output);
      }
    } else if (writer.reads_half_result(node) && suits_float16(graph, node, calibration)) {
      writer.convert(id);
    }
  }
}

}  // namespace tindra::quantizing
