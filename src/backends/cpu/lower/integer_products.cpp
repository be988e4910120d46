// Products of 8-bit activations with constant 8-bit weights become integer Conv and MatMul nodes, whether they are
// written as ConvInteger and MatMulInteger or as float operators between DequantizeLinear nodes.

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "backends/cpu/lower/quantized_operand.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "ops/registry.hpp"
#include "tensor/shape.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;

bool is_convolution(const Node& node) { return node.op->name.starts_with("Conv"); }

// Groups this small leave a matrix product's vectors nearly empty, and run faster on floats.
bool is_channelwise(const Match& m, ValueId weights) {
  return is_convolution(m.root()) && WeightPacking::of_conv(m.root(), m.graph().constant(weights).shape()).source() ==
                                         WeightPacking::Source::kChannelwise;
}

// The activations' words, and the word for zero. Products that read the same activations share them.
std::vector<ValueId> add_words(Rewrite& r, const QuantizedOperand& x, const Attributes& attributes) {
  const Graph& graph = r.graph();
  std::vector<ValueId> inputs = {x.values, x.zero_point};
  const Node* quantize = graph.producer(x.values);
  if (quantize != nullptr && quantize->is("QuantizeLinear") && quantize->input(2) == x.zero_point &&
      graph.info(quantize->input(0)).type == DType::kFloat32 && !quantize->attributes.has("precision") &&
      is_per_tensor_byte(graph, {x.values, quantize->input(1), x.zero_point})) {
    inputs = {quantize->input(0), x.zero_point, quantize->input(1)};
  }
  if (x.zero_point == ValueId::kNone) inputs[1] = r.add_constant(Tensor::zeros(graph.info(x.values).type, {}));
  for (const Use use : graph.value(inputs[0]).uses) {
    const Node& other = graph.node(use.node);
    const auto agrees = [&](const Attribute& a) {
      return other.attributes.get_int(a.name) == attributes.get_int(a.name);
    };
    if (other.is(kDomain, "Words") && other.inputs == inputs && std::ranges::all_of(attributes, agrees))
      return other.outputs;
  }
  return r.add_with_outputs(2, fused_op("Words"), std::move(inputs), attributes);
}

// The root's product, as int32 or, given a scale, as float32. Weights with `column_axis` 0 have a row for each column.
ValueId add_integer_product(Rewrite& r, const QuantizedOperand& x, const QuantizedOperand& weights, int column_axis,
                            ValueId scale, ValueId bias = ValueId::kNone) {
  const bool convolves = is_convolution(r.root());
  const WordWeights words = to_words(r.graph(), weights, column_axis);
  const auto arithmetic = static_cast<std::int64_t>(words.arithmetic);
  Attributes attributes = convolves ? r.root().attributes : Attributes{};
  attributes.set("arithmetic", arithmetic);
  const std::vector<ValueId> a = add_words(r, x,
                                           {{"arithmetic", arithmetic},
                                            {"axis", std::int64_t{convolves ? 1 : -1}},
                                            {"groups", attributes.get_int("group", 1)},
                                            {"channels", r.graph().constant(weights.values).shape()[1 - column_axis]}});
  ValueId b = r.add_constant(words.words, weights.values);
  if (!convolves && column_axis == 0) b = r.add("Transpose", {b});
  const ValueId sums = words.column_sums ? r.add_constant(words.column_sums) : ValueId::kNone;
  return r.add(fused_op(convolves ? "Conv" : "MatMul"), {a[0], b, bias, ValueId::kNone, sums, scale, a[1]},
               std::move(attributes));
}

bool can_multiply(const Match& m, const QuantizedOperand& x, const QuantizedOperand& weights, int column_axis) {
  return is_per_tensor_byte(m.graph(), x) && is_byte_weight(m.graph(), weights, column_axis) &&
         (is_convolution(m.root()) || m.shape(weights.values).size() == 2);
}

// Sums of so few products are exact in float32.
bool convolve_small_groups_in_floats(Rewrite& r, const QuantizedOperand& x, const QuantizedOperand& weights) {
  constexpr std::int64_t kMostExactTerms = (1 << 24) / (255 * 255);
  const Tensor& values = r.graph().constant(weights.values);
  if (!is_channelwise(r, weights.values) || values.size() / values.shape()[0] > kMostExactTerms) return false;
  const auto centred = [&](const QuantizedOperand& operand) {
    const Shape shape =
        operand.zero_point != ValueId::kNone ? *r.graph().info(operand.zero_point).fixed_shape() : Shape{};
    const ValueId ones = r.add_constant(Tensor::of(shape, Floats(element_count(shape), 1)));
    return r.add(onnx_operators().type("", "DequantizeLinear", kNewestOpset),
                 {operand.values, ones, operand.zero_point}, {{"axis", std::int64_t{0}}});
  };
  const ValueId sums = r.add(fused_op("Conv"), {centred(x), centred(weights)}, r.root().attributes);
  const NodeId reader = r.sole_reader(r.result());
  const Node* cast = reader != NodeId::kNone ? &r.graph().node(reader) : nullptr;
  if (cast != nullptr && cast->is("Cast") && r.graph().info(cast->output()).type == DType::kFloat32) {
    r.claim(reader);
    r.replace(cast->output(), sums);
  } else {
    r.replace_root(r.add("Cast", {sums}, {{"to", static_cast<std::int64_t>(DType::kInt32)}}));
  }
  return true;
}

void lower_integer_operator(Rewrite& r) {
  const Node& node = r.root();
  const QuantizedOperand x{.values = node.input(0), .zero_point = node.input(2)};
  const QuantizedOperand weights{.values = node.input(1), .zero_point = node.input(3)};
  const int column_axis = is_convolution(node) ? 0 : 1;
  if (!can_multiply(r, x, weights, column_axis) || convolve_small_groups_in_floats(r, x, weights)) return;
  r.replace_root(add_integer_product(r, x, weights, column_axis, ValueId::kNone));
}

void lower_dequantized_product(Rewrite& r) {
  const Node& node = r.root();
  const Attributes& attributes = node.attributes;
  const auto operand_of = [](const Node& dequantize) {
    return QuantizedOperand{dequantize.input(0), dequantize.input(1), dequantize.input(2)};
  };
  const QuantizedOperand x = operand_of(r.node("x"));
  const QuantizedOperand weights = operand_of(r.node("w"));
  const int column_axis = node.is("Conv") || attributes.get_flag("transB") ? 0 : 1;
  if (!can_multiply(r, x, weights, column_axis) || !r.graph().constant(x.scale) || is_channelwise(r, weights.values) ||
      attributes.get_flag("transA") || attributes.get_float("alpha", 1) != 1 || attributes.get_float("beta", 1) != 1)
    return;
  const Attributes& granularity = r.node("w").attributes;
  if (!has_one_element(r.graph(), weights.scale) &&
      normalize_axis(granularity.get_int("axis", 1), r.info("w").rank()) != column_axis)
    return;
  Tensor scales = r.graph().constant(weights.scale).clone();
  for (float& scale : std::span(scales.mutable_data<float>(), scales.size()))
    scale *= *r.graph().constant(x.scale).data<float>();
  const ValueId addend = node.input(2);
  const ValueId product = add_integer_product(r, x, weights, column_axis, r.add_constant(scales),
                                              node.is("Conv") ? addend : ValueId::kNone);
  r.replace_root(node.is("Gemm") && addend != ValueId::kNone ? r.add("Add", {product, addend}) : product);
}

// Mul(Cast(sums), scale), as dynamic quantisation writes it.
void take_in_scale(Rewrite& r) {
  const Node& product = r.node("sums");
  const SymShape& result = r.shape("sums");
  const SymShape& scale = r.shape("scale");
  if (r.info("sums").type != DType::kInt32 || r.shape(r.result()) != result) return;
  const std::size_t from_end = is_convolution(product) ? result.size() - 1 : 1;
  const Sym columns = result[result.size() - from_end];
  const Sym size = tindra::product(scale);
  if (size != 1 && (scale.size() < from_end || scale[scale.size() - from_end] != columns || size != columns)) return;
  std::vector<ValueId> inputs = product.inputs;
  inputs[kScaleSlot] = r["scale"];
  r.replace_root(r.add(product.op, std::move(inputs), product.attributes));
}

}  // namespace

std::vector<Rule> integer_product_rules(const Claims& claims) {
  const auto on_floats = [&claims](const Match& m) { return claims.may_take(m.graph(), m.root()); };
  const auto is_wanted = [&claims](const Match& m) {
    return !claims.is_excluded(m.root()) && !claims.follows_from_shapes(m.result());
  };
  const Pattern x = op("DequantizeLinear").shared().named("x");
  const Pattern w = op("DequantizeLinear").shared().named("w");
  const Pattern sums = (op(kDomain, "Conv", {}) | op(kDomain, "MatMul", {})).named("sums");
  return {
      {"integer-products", op("ConvInteger") | op("MatMulInteger"), is_wanted, lower_integer_operator},
      {"integer-products", op("Conv", {x, w, optional(any())}) | op("Gemm", {x, w, optional(any())}) | matmul(x, w),
       on_floats, lower_dequantized_product},
      {"integer-products", op("Cast", {sums}) * any("scale"), on_floats, take_in_scale},
  };
}

}  // namespace tindra::cpu
