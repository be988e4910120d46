#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/recurrent.hpp"

namespace tindra {
namespace {

using GateKind = RecurrentActivation::Kind;

struct NamedActivation {
  std::string_view name;
  int parameters;
  RecurrentActivation defaults;
};

constexpr std::array<NamedActivation, 11> kGateActivations{{
    {"relu", 0, {GateKind::kRelu}},
    {"tanh", 0, {GateKind::kTanh}},
    {"sigmoid", 0, {GateKind::kSigmoid}},
    {"affine", 2, {GateKind::kAffine, 1, 0}},
    {"leakyrelu", 1, {GateKind::kLeakyRelu, 0.01F}},
    {"thresholdedrelu", 1, {GateKind::kThresholdedRelu, 1}},
    {"scaledtanh", 2, {GateKind::kScaledTanh, 1, 1}},
    {"hardsigmoid", 2, {GateKind::kHardSigmoid, 0.2F, 0.5F}},
    {"elu", 1, {GateKind::kElu, 1}},
    {"softsign", 0, {GateKind::kSoftsign}},
    {"softplus", 0, {GateKind::kSoftplus}},
}};

const NamedActivation& activation_named(std::string_view name) {
  const auto same_letter = [](unsigned char given, char lower) { return std::tolower(given) == lower; };
  for (const NamedActivation& entry : kGateActivations) {
    if (std::ranges::equal(name, entry.name, same_letter)) return entry;
  }
  fail(ErrorCode::kInvalidModel, "'{}' is not an activation of recurrent layers", printable(name));
}

// Each activation takes the next alpha and the next beta only if it has that parameter.
std::vector<RecurrentActivation> read_activations(const Attributes& attributes, const Strings& names) {
  const Floats alphas = attributes.get_floats("activation_alpha", {});
  const Floats betas = attributes.get_floats("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<RecurrentActivation> activations;
  for (const std::string& name : names) {
    const NamedActivation& entry = activation_named(name);
    RecurrentActivation& activation = activations.emplace_back(entry.defaults);
    if (entry.parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (entry.parameters == 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

}  // namespace

double RecurrentActivation::operator()(double x) const {
  switch (kind) {
    case Kind::kRelu: return x < 0 ? 0 : x;
    case Kind::kTanh: return std::tanh(x);
    case Kind::kSigmoid: return 1 / (1 + std::exp(-x));
    case Kind::kAffine: return alpha * x + beta;
    case Kind::kLeakyRelu: return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu: return x <= alpha ? 0 : x;
    case Kind::kScaledTanh: return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign: return x / (1 + std::abs(x));
    case Kind::kSoftplus: break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

RecurrentSettings::RecurrentSettings(const Node& node)
    : cell(RecurrentCell::kRnn),
      gates(1),
      direction(choice_of<RecurrentDirection>(node.attributes, "direction", {"forward", "reverse", "bidirectional"})),
      batch_first(node.attributes.get_flag("layout")),
      linear_before_reset(node.attributes.get_flag("linear_before_reset")),
      input_forget(node.attributes.get_flag("input_forget")),
      clip(node.attributes.get_float("clip", std::numeric_limits<float>::infinity())) {
  TINDRA_REQUIRE(clip > 0, kInvalidModel, "'clip' must be positive, not {}", clip);
  Strings defaults{"Tanh"};
  if (node.is("GRU")) {
    cell = RecurrentCell::kGru;
    gates = 3;
    defaults = {"Sigmoid", "Tanh"};
  } else if (node.is("LSTM")) {
    cell = RecurrentCell::kLstm;
    gates = 4;
    defaults = {"Sigmoid", "Tanh", "Tanh"};
  }
  const std::size_t count = defaults.size() * direction_count();
  Strings names = node.attributes.get_strings("activations", {});
  if (names.empty()) {
    for (std::size_t i = 0; i < count; ++i) names.push_back(defaults[i % defaults.size()]);
  }
  if (cell == RecurrentCell::kRnn && names.size() == 2) names.resize(count);  // ONNX's own default names two.
  TINDRA_REQUIRE(names.size() == count, kInvalidModel, "'activations' must have {} names, not {}", count, names.size());
  activations = read_activations(node.attributes, names);
}

}  // namespace tindra
