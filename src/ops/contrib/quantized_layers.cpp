// Layers whose weights are quantised.

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

namespace qgemm {
enum Input : std::uint8_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kBias, kResultScale, kResultZero };
}  // namespace qgemm

Quantization as_qgemm(const Node& node) {
  Quantization operands{.numbers = {qgemm::kA, qgemm::kB}, .scales = {qgemm::kAScale, qgemm::kBScale}};
  operands.rounds_result = node.input(qgemm::kResultScale) != ValueId::kNone;
  if (operands.rounds_result) operands.result_scale = qgemm::kResultScale;
  return operands;
}

// The bias is in the units of the integer product. Without a scale of its own the result is left as floats.
void expand_qgemm(Expansion& e) {
  ValueId scale = e.add("Mul", {e.input(qgemm::kAScale), e.input(qgemm::kBScale)});
  if (const float alpha = e.attributes().get_float("alpha"); alpha != 1)
    scale = e.add("Mul", {scale, e.real_number(alpha)});
  const auto factor = [&](int slot, std::string_view flag) {
    return e.attributes().get_flag(flag) ? e.add("Transpose", {e.input(slot)}) : e.input(slot);
  };
  const auto scaled = [&](ValueId integers) { return e.add("Mul", {e.as_real(integers), scale}); };
  ValueId result = scaled(e.add("MatMulInteger", {factor(qgemm::kA, "transA"), factor(qgemm::kB, "transB"),
                                                  e.input(qgemm::kAZero), e.input(qgemm::kBZero)}));
  if (e.has_input(qgemm::kBias)) result = e.add("Add", {result, scaled(e.input(qgemm::kBias))});
  if (e.has_input(qgemm::kResultScale))
    e.add("QuantizeLinear", {result, e.input(qgemm::kResultScale), e.input(qgemm::kResultZero)});
}

void expand_integer_product_to_float(Expansion& e) {
  enum Input : std::uint8_t { kA, kB, kAScale, kBScale, kAZero, kBZero, kBias };
  const QuantizedFactor a{e.input(kA), e.input(kAScale), e.input(kAZero)};
  const QuantizedFactor b{e.input(kB), e.input(kBScale), e.input(kBZero)};
  e.plus_input(add_scaled_product(e, a, b, e.type(kAScale)), kBias);
}

void expand_dynamic_product(Expansion& e) {
  enum Input : std::uint8_t { kA, kB, kBScale, kBZero, kBias };
  const std::vector<ValueId> a = e.add_with_outputs(3, "DynamicQuantizeLinear", {e.input(kA)});
  const QuantizedFactor b{e.input(kB), e.input(kBScale), e.input(kBZero)};
  e.plus_input(add_scaled_product(e, {a[0], a[1], a[2]}, b, e.type(kA)), kBias);
}

// The scale and zero point of each weight follow LSTM's own inputs.
constexpr int kLstmInputs = 8;

Quantization as_quantized_lstm(const Node& /*node*/) {
  return {.numbers = {1, 2}, .scales = {kLstmInputs, kLstmInputs + 2}};
}

// The weights are stored transposed. They become floats, and the activations are never quantised.
void expand_quantized_lstm(Expansion& e) {
  const Quantization weights = quantization_of(e.node());
  const ValueId by_column = e.constant(Tensor::of<std::int64_t>({3}, {0, 1, -1}));
  std::vector<ValueId> inputs = e.node().inputs;
  inputs.resize(kLstmInputs, ValueId::kNone);
  for (std::size_t i = 0; i < weights.numbers.size(); ++i) {
    ValueId& weight = inputs[weights.numbers[i]];
    const int scale = weights.scales[i];
    const ValueId zero = e.add("Reshape", {e.as_real(e.input(scale + 1)), by_column});
    const ValueId centred = e.add("Sub", {e.as_real(weight), zero});
    const ValueId scaled = e.add("Mul", {centred, e.add("Reshape", {e.input(scale), by_column})});
    weight = e.add("Transpose", {scaled}, {{"perm", Ints{0, 2, 1}}});
  }
  e.add("LSTM", std::move(inputs), e.attributes());
}

}  // namespace

ValueId add_scaled_product(Expansion& e, const QuantizedFactor& a, const QuantizedFactor& b, DType type) {
  // The sums would overflow float16.
  const auto widened = [&](ValueId scale) { return type == DType::kFloat16 ? e.as_real(scale) : scale; };
  const ValueId sums = e.as_real(e.add("MatMulInteger", {a.numbers, b.numbers, a.zero_point, b.zero_point}));
  const ValueId product = e.add("Mul", {sums, e.add("Mul", {widened(a.scale), widened(b.scale)})});
  return type == DType::kFloat16 ? e.cast(product, type) : product;
}

void register_quantized_layers(OpRegistry& registry) {
  registry.add(contrib_fusion(
      "MatMulIntegerToFloat", "A, B, a_scale, b_scale, a_zero_point?, b_zero_point?, bias? -> Y",
      expand_integer_product_to_float, [](const Node&) { return Quantization{.numbers = {0, 1}, .scales = {2, 3}}; }));
  registry.add(contrib_fusion("DynamicQuantizeMatMul", "A, B, b_scale, b_zero_point?, bias? -> Y",
                              expand_dynamic_product,
                              [](const Node&) { return Quantization{.numbers = {1}, .scales = {2}}; }));
  registry.add(expanded_contrib("QGemm",
                                "A, a_scale, a_zero_point?, B, b_scale, b_zero_point?, C?, y_scale?, y_zero_point? -> "
                                "Y | alpha:float=1, transA:int=0, transB:int=0",
                                expand_qgemm, as_qgemm));
  registry.add(expanded_contrib(
      "DynamicQuantizeLSTM",
      "X, W, R, B?, sequence_lens?, initial_h?, initial_c?, P?, W_scale, W_zero_point, R_scale, R_zero_point -> "
      "Y?, Y_h?, Y_c? | activation_alpha:floats, activation_beta:floats, activations:strings, clip:float, "
      "direction:string=forward, hidden_size:int, input_forget:int=0, layout:int=0",
      expand_quantized_lstm, as_quantized_lstm));
}

}  // namespace tindra
