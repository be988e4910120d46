// Products and activations that onnxruntime's optimisers have joined with their neighbours, and operators that ONNX
// has since taken over.

#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

ValueId add_tanh_gelu(Expansion& e, ValueId x) { return e.add("Gelu", {x}, {{"approximate", std::string("tanh")}}); }

// The second half of the features gates the first.
void expand_bias_split_gelu(Expansion& e) {
  const ValueId sum = e.plus_input(e.input(0), 1);
  TINDRA_REQUIRE(e.rank(1) == 1, kInvalidModel, "the bias must have rank 1");
  const ValueId width = e.size(1, 0);
  const ValueId half = e.add("Div", {width, e.list({2})});
  const auto part = [&](ValueId start, ValueId end) { return e.add("Slice", {sum, start, end, e.list({-1})}); };
  e.add("Mul", {part(e.list({0}), half), e.add("Gelu", {part(half, width)})});
}

// With `batch_flag`, the rows lie along the first axis and the batch follows them.
ValueId matmul_factor(Expansion& e, int input, std::string_view flag, std::string_view batch_flag) {
  const int rank = e.rank(input);
  if (rank < 2) return e.input(input);
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (e.attributes().get_flag(batch_flag)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (e.attributes().get_flag(flag)) std::swap(order[rank - 2], order[rank - 1]);
  return std::ranges::is_sorted(order) ? e.input(input) : e.transposed(e.input(input), std::move(order));
}

void expand_fused_matmul(Expansion& e) {
  const ValueId product =
      e.add("MatMul", {matmul_factor(e, 0, "transA", "transBatchA"), matmul_factor(e, 1, "transB", "transBatchB")});
  if (const float alpha = e.attributes().get_float("alpha"); alpha != 1) e.add("Mul", {product, e.number(alpha)});
}

// The node's attributes that are not about its activation.
Attributes layer_attributes(const Expansion& e) {
  Attributes kept;
  for (const Attribute& attribute : e.attributes()) {
    if (!attribute.name.starts_with("activation")) kept.set(attribute.name, attribute.value);
  }
  return kept;
}

struct FusedActivation {
  std::string_view op;
  std::array<std::string_view, 2> parameters;
};

// Null if the node has none.
const FusedActivation* fused_activation(const Expansion& e) {
  static constexpr std::array<FusedActivation, 14> kActivations = {{
      {"Relu"},
      {"Sigmoid"},
      {"Tanh"},
      {"Softplus"},
      {"Softsign"},
      {"HardSwish"},
      {"LeakyRelu", {"alpha"}},
      {"Elu", {"alpha"}},
      {"ThresholdedRelu", {"alpha"}},
      {"HardSigmoid", {"alpha", "beta"}},
      {"ScaledTanh", {"alpha", "beta"}},
      {"ParametricSoftplus", {"alpha", "beta"}},
      {"Selu", {"alpha", "gamma"}},
      {"Clip", {"min", "max"}},
  }};
  const std::string_view name = e.attributes().get_string("activation", "");
  if (name.empty()) return nullptr;
  const auto* found = std::ranges::find(kActivations, name, &FusedActivation::op);
  TINDRA_REQUIRE(found != kActivations.end(), kUnsupported, "the activation '{}' is not supported", printable(name));
  return found;
}

void expand_fused_gemm(Expansion& e) {
  const ValueId product = e.add("Gemm", e.node().inputs, layer_attributes(e));
  const FusedActivation* activation = fused_activation(e);
  if (activation == nullptr) return;
  Attributes parameters;
  for (const std::string_view name : activation->parameters) {
    if (const AttributeValue* given = e.attributes().find(fmt::format("activation_{}", name)))
      parameters.set(name, *given);
  }
  e.add(activation->op, {product}, std::move(parameters));
}

void expand_fused_conv(Expansion& e) {
  constexpr int kResidual = 3;
  const ValueId sum = e.plus_input(e.add("Conv", {e.input(0), e.input(1), e.input(2)}, layer_attributes(e)), kResidual);
  const FusedActivation* activation = fused_activation(e);
  if (activation == nullptr) return;
  const Floats given = e.attributes().get_floats("activation_params", {});
  const auto count = std::ranges::count(activation->parameters, false, &std::string_view::empty);
  TINDRA_REQUIRE(count == 0 || std::ssize(given) == count, kInvalidModel, "{} needs {} 'activation_params', not {}",
                 activation->op, count, given.size());
  if (activation->op == "Clip") {
    e.add("Clip", {sum, e.number(given[0]), e.number(given[1])});
    return;
  }
  Attributes parameters;
  for (int i = 0; i < count; ++i) parameters.set(activation->parameters[i], given[i]);
  e.add(activation->op, {sum}, std::move(parameters));
}

// The weights have their input channels last too.
void expand_channels_last_conv(Expansion& e) {
  const auto channels_first = [&](int input) { return e.transposed(e.input(input), {0, 3, 1, 2}); };
  e.transposed(e.add("Conv", {channels_first(0), channels_first(1), e.input(2)}, e.attributes()), {0, 2, 3, 1});
}

void expand_grid_sample(Expansion& e) {
  constexpr int kFirstOpset = 16;
  constexpr int kOpsetWithShortModes = 20;
  e.require_opset(kFirstOpset);
  Attributes attributes = e.attributes();
  const int mode = choice_index(attributes, "mode", {"bilinear", "nearest", "bicubic"});
  if (e.opset() < kFirstOpset || e.opset() >= kOpsetWithShortModes)
    attributes.set("mode", std::string(std::array{"linear", "nearest", "cubic"}[mode]));
  e.add("GridSample", e.node().inputs, std::move(attributes));
}

void expand_to_namesake(Expansion& e) { e.add(e.node().op->name, e.node().inputs, e.attributes()); }

}  // namespace

void register_fused_layers(OpRegistry& registry) {
  const auto add = [&](std::string_view name, std::string_view signature, void (*expand)(Expansion&)) {
    registry.add(contrib_fusion(name, signature, expand));
  };
  add("Gelu", "X -> Y", expand_to_namesake);
  add("BiasGelu", "A, B -> C", [](Expansion& e) { e.add("Gelu", {e.plus_input(e.input(0), 1)}); });
  add("FastGelu", "X, bias? -> Y", [](Expansion& e) { add_tanh_gelu(e, e.plus_input(e.input(0), 1)); });
  add("QuickGelu", "X -> Y | alpha:float=1.702",
      [](Expansion& e) { e.add("Swish", {e.input(0)}, {{"alpha", e.attributes().get_float("alpha")}}); });
  add("BiasSplitGelu", "X, bias -> Y", expand_bias_split_gelu);
  add("BiasAdd", "X, bias, skip -> Y", [](Expansion& e) { e.plus_input(e.plus_input(e.input(0), 1), 2); });
  add("GemmFastGelu", "X, W, bias? -> Y",
      [](Expansion& e) { add_tanh_gelu(e, e.plus_input(e.add("MatMul", {e.input(0), e.input(1)}), 2)); });

  add("FusedMatMul", "A, B -> Y | alpha:float=1, transA:int=0, transB:int=0, transBatchA:int=0, transBatchB:int=0",
      expand_fused_matmul);
  add("TransposeMatMul", "A, B -> Y | alpha:float=1, transA:int=0, transB:int=0", expand_fused_matmul);
  add("FusedGemm",
      "A, B, C? -> Y | activation:string, activation_alpha:float, activation_beta:float, activation_gamma:float, "
      "alpha:float=1, beta:float=1, transA:int=0, transB:int=0",
      expand_fused_gemm);
#define TINDRA_CONV_WINDOW \
  "auto_pad:string=NOTSET, dilations:ints, group:int=1, kernel_shape:ints, pads:ints, strides:ints"
  add("FusedConv", "X, W, B?, Z? -> Y | activation:string, activation_params:floats, " TINDRA_CONV_WINDOW,
      expand_fused_conv);
  add("NhwcConv", "X, W, B? -> Y | " TINDRA_CONV_WINDOW, expand_channels_last_conv);
#undef TINDRA_CONV_WINDOW

  add("GridSample", "X, Grid -> Y | align_corners:int=0, mode:string=bilinear, padding_mode:string=zeros",
      expand_grid_sample);
  add("Trilu", "X, k? -> Y | upper:int=1", expand_to_namesake);
}

}  // namespace tindra
