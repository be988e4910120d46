#include "tools/quantize/integer_forms.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/registry.hpp"
#include "passes/operands.hpp"
#include "tools/quantize/byte_region.hpp"

namespace tindra::quantizing {
namespace {

Tensor int64_list(const Ints& values) { return Tensor::of({std::ssize(values)}, values); }

class IntegerWriter {
 public:
  IntegerWriter(Editor& editor, const Calibration& calibration)
      : editor_(editor), graph_(editor.graph()), original_(editor.original()), calibration_(calibration) {}

  void write_activations(const ByteRegion& region) {
    for (const NodeId id : region.readers) {
      const Node& reader = original_.node(id);
      for (int slot = 0; slot < activation_count(reader); ++slot) {
        if (!region.made.contains(reader.input(slot))) graph_.set_input(id, slot, rounded_copy(reader.input(slot)));
      }
    }
    for (const ValueId id : region.made) {
      editor_.name_after(id);
      const Grid grid = calibration_.grids.at(id);
      const Node& producer = *graph_.producer(id);
      const bool is_needless = clips_like(grid, producer);
      const ValueId unrounded = is_needless ? producer.input(0) : editor_.detach(id, "unrounded");
      if (is_needless) editor_.remove(graph_.value(id).producer);
      editor_.round_to_grid(unrounded, grid, id);
    }
  }

  // onnxruntime rounds the weights of a Conv or Gemm by itself if the node follows a DequantizeLinear. A Sum of one
  // operand keeps it from that, and costs Tindra nothing.
  void shield(const Layer& layer) {
    for (const WeightUse& use : layer.uses) {
      const Node& node = graph_.node(use.node);
      if (!graph_.is_live(use.node) || !(node.is("Conv") || node.is("Gemm"))) continue;
      editor_.name_after(node.name);
      graph_.set_input(use.node, 0, editor_.add("Sum", {node.input(0)}));
    }
  }

  // It would also put such a pool in 8 bits, and move a QuantizeLinear up past a Transpose onto an output.
  void shield_pools_and_outputs() {
    for (const NodeId id : original_.nodes()) {
      if (!graph_.is_live(id)) continue;
      const Node& node = graph_.node(id);
      const ValueId input = node.input(0);
      const bool moves_output = node.is("Transpose") && graph_.value(input).is_output() &&
                                original_.info(original_.node(id).input(0)).type == DType::kFloat32;
      if (!moves_output && !needs_float_pool(node)) continue;
      editor_.name_after(node.name);
      graph_.set_input(id, 0, editor_.add("Sum", {input}));
    }
  }

  void write_layer(const Layer& layer, Form form, const StoredWeights& stored) {
    editor_.name_after(layer.weights);
    const ValueId values = editor_.constant(stored.values, "codes");
    if (block_of(layer, form) > 0) return write_blocks(layer, form, stored, values);
    const bool is_table = layer.only(Role::kLooksUp);
    const ValueId scales =
        editor_.constant(is_table ? stored.scales.reshaped({layer.columns, 1}) : stored.scales, "scales");
    const ValueId zeros = editor_.constant(Tensor::zeros(DType::kInt8, {layer.columns}), "zeros");
    for (std::size_t i = 0; i < layer.uses.size(); ++i) {
      const NodeId id = layer.uses[i].node;
      editor_.name_after(original_.node(id).name);
      if (is_table) {
        write_look_up(id, values, scales);
      } else if (form == Form::kDynamic) {
        write_dynamic_product(id, values, scales, zeros, stored.biases[i]);
      } else {
        graph_.set_input(id, 1, editor_.dequantize({values, scales, zeros}, layer.only(Role::kConvolves) ? 0 : 1));
        graph_.node(id).attributes.erase("transB");
        if (stored.biases[i]) write_bias(id, form, stored.biases[i], stored.scales);
        if (would_become_float_gemm(original_.node(id))) {
          const ValueId result = original_.node(id).output();
          editor_.add("Sum", {editor_.detach(result, "product")}, {}, result);
        }
      }
    }
  }

 private:
  ValueId rounded_copy(ValueId id) {
    if (rounded_.contains(id)) return rounded_.at(id);
    editor_.name_after(id);
    ValueId input = id;
    if (calibration_.divisors.contains(id)) {
      std::vector<float> factors = calibration_.divisors.at(id);
      for (float& factor : factors) factor = 1 / factor;
      input = editor_.add("Mul", {id, editor_.constant(Tensor::of({std::ssize(factors)}, factors), "smoothing")});
    }
    return rounded_[id] = editor_.round_to_grid(input, calibration_.grids.at(id));
  }

  // Whether the node is an activation that the ends of the grid already stand in for.
  bool clips_like(Grid grid, const Node& node) const {
    if (grid.zero_point != 0 || !node.is("Clip")) return grid.zero_point == 0 && node.is("Relu");
    const std::optional<double> low = scalar_operand(graph_, node, "min", 1, -HUGE_VAL);
    const std::optional<double> high = scalar_operand(graph_, node, "max", 2, HUGE_VAL);
    return low && high && *low <= 0 && *high >= grid.highest() - grid.scale / 4;
  }

  // If at most one size is open, onnxruntime makes a Gemm of a MatMul and its Add, and then no longer sees that it can
  // multiply bytes. A Sum between the two prevents that as well.
  bool would_become_float_gemm(const Node& node) const {
    const Value& result = original_.value(node.output());
    const std::optional<SymShape>& shape = original_.info(node.input(0)).shape;
    return node.is("MatMul") && result.uses.size() == 1 && original_.node(result.uses.front().node).is("Add") &&
           shape && std::ranges::count_if(*shape, [](const Sym& size) { return !size.is_constant(); }) <= 1;
  }

  void write_bias(NodeId id, Form form, const Tensor& bias, const Tensor& weight_scales) {
    if (form != Form::kStatic) return graph_.set_input(id, 2, editor_.constant(bias, "bias"));
    Tensor codes(DType::kInt32, bias.shape());
    Tensor scales(DType::kFloat32, bias.shape());
    const float input_scale = calibration_.grids.at(original_.node(id).input(0)).scale;
    for (std::int64_t i = 0; i < bias.size(); ++i) {
      const double scale = scales.mutable_data<float>()[i] = input_scale * weight_scales.data<float>()[i];
      codes.mutable_data<std::int32_t>()[i] = static_cast<std::int32_t>(
          std::clamp<double>(std::round(bias.data<float>()[i] / scale), -INT32_MAX, INT32_MAX));
    }
    graph_.set_input(id, 2,
                     editor_.dequantize({editor_.constant(codes, "bias"), editor_.constant(scales, "bias_scales")}, 0));
  }

  void write_look_up(NodeId id, ValueId table, ValueId scales) {
    const ValueId indices = original_.node(id).input(1);
    // A Cast would do the same, but not tell any tool that these are quantised numbers.
    const ValueId one = editor_.constant(Tensor::of<float>({}, {1}), "one");
    const ValueId rows = editor_.dequantize({editor_.add("Gather", {table, indices}), one}, 0);
    editor_.add("Mul", {rows, editor_.add("Gather", {scales, indices})}, {}, editor_.remove(id));
  }

  // Puts `product` in the place of a MatMul or a Gemm. It makes the value that it is given, or else one of its own.
  void replace_product(NodeId id, const Tensor& bias, FunctionRef<ValueId(ValueId)> product) {
    const ValueId addend = bias ? editor_.constant(bias, "bias") : original_.node(id).input(2);
    const ValueId result = editor_.remove(id);
    if (addend == ValueId::kNone) {
      product(result);
    } else {
      editor_.add("Add", {product(ValueId::kNone), addend}, {}, result);
    }
  }

  void write_dynamic_product(NodeId id, ValueId weights, ValueId scales, ValueId zeros, const Tensor& bias) {
    const ValueId input = original_.node(id).input(0);
    std::vector<ValueId>& parts = dynamic_[input];
    if (parts.empty()) {
      parts = {editor_.value("bytes"), editor_.value("scale"), editor_.value("zero")};
      graph_.add_node(onnx_operators().type("", "DynamicQuantizeLinear", editor_.opset()), {input}, parts, {},
                      fmt::format("{}_DynamicQuantizeLinear", original_.node(id).name));
    }
    const ValueId sums = editor_.add("MatMulInteger", {parts[0], weights, parts[2], zeros});
    const ValueId factors = editor_.add("Mul", {parts[1], scales});
    replace_product(id, bias, [&](ValueId result) {
      return editor_.add("Mul", {editor_.cast(sums, DType::kFloat32), factors}, {}, result);
    });
  }

  void write_blocks(const Layer& layer, Form form, const StoredWeights& stored, ValueId values) {
    ValueId scales = editor_.constant(stored.scales, "scales");
    if (stored.scales.type() != DType::kFloat32) scales = editor_.cast(scales, DType::kFloat32);
    const std::int64_t block = block_of(layer, form);
    const Attributes blocks = {{"bits", std::int64_t{form == Form::kWeights4 ? 4 : 8}}, {"block_size", block}};
    for (std::size_t i = 0; i < layer.uses.size(); ++i) {
      const NodeId id = layer.uses[i].node;
      const Node& node = original_.node(id);
      editor_.name_after(node.name);
      if (layer.uses[i].role == Role::kLooksUp) {
        const ValueId table =
            editor_.add("Reshape", {values, editor_.constant(int64_list({layer.columns, -1}), "shape")});
        editor_.add_contrib("GatherBlockQuantized", {table, node.input(1), scales}, blocks, editor_.remove(id));
        continue;
      }
      Attributes attributes = blocks;
      attributes.set("K", layer.depth);
      attributes.set("N", layer.columns);
      // A layer that could not bear 8-bit activations is here to keep its float32 ones.
      const bool may_round_input =
          form == Form::kWeights4 || (layer.depth % block == 0 && !multiplies_bytes(layer.ladder.front()));
      if (may_round_input) attributes.set("accuracy_level", kAccuracyLevelOfBytes);
      // Beside the error of 4-bit weights, that of 8-bit inputs does not show.
      const bool must_round_input = may_round_input && form == Form::kWeights8 && editor_.purpose() != Purpose::kFile;
      const ValueId input = must_round_input ? rounded_in_blocks(node.input(0), block) : node.input(0);
      replace_product(id, stored.biases[i], [&](ValueId result) {
        return editor_.add_contrib("MatMulNBits", {input, values, scales}, attributes, result);
      });
    }
  }

  // What onnxruntime does to the input at that accuracy level. No file holds these nodes, so they are of any opset.
  ValueId rounded_in_blocks(ValueId id, std::int64_t block) {
    const auto add = [&](std::string_view op, std::vector<ValueId> inputs) {
      const ValueId result = editor_.value(op);
      graph_.add_node(onnx_operators().type("", op, kNewestOpset), std::move(inputs), {result});
      return result;
    };
    const auto number = [&](float x) { return editor_.constant(Tensor::of<float>({}, {x}), "number"); };
    const ValueId rows = add("Reshape", {id, editor_.constant(int64_list({-1, block}), "shape")});
    const ValueId largest = add("ReduceMax", {add("Abs", {rows}), editor_.constant(int64_list({1}), "axis")});
    const ValueId step = add("Max", {add("Div", {largest, number(127)}), number(1e-30F)});
    return add("Reshape", {add("Mul", {add("Round", {add("Div", {rows, step})}), step}), add("Shape", {id})});
  }

  Editor& editor_;
  Graph& graph_;
  const Graph& original_;
  const Calibration& calibration_;
  std::map<ValueId, ValueId> rounded_;
  std::map<ValueId, std::vector<ValueId>> dynamic_;  // An input's bytes, scale and zero point.
};

}  // namespace

void write_integer_forms(Editor& editor, const std::vector<Layer>& layers, const Forms& forms,
                         const std::vector<const StoredWeights*>& weights, const Calibration& calibration) {
  IntegerWriter writer(editor, calibration);
  const ByteRegion region = find_byte_region(editor.original(), layers, forms);
  writer.write_activations(region);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (forms[i] != Form::kFloat32) writer.write_layer(layers[i], forms[i], *weights[i]);
    if (forms[i] != Form::kStatic && !region.readers.empty()) writer.shield(layers[i]);
  }
  if (!region.readers.empty()) writer.shield_pools_and_outputs();
}

}  // namespace tindra::quantizing
