// ONNX's elementwise operators in the kernels' terms.

#include <limits>
#include <map>

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "ops/evaluate.hpp"
#include "ops/math/clip.hpp"

namespace tindra::cpu {
namespace {

using kernels::BinaryOp;
using kernels::Unary;
using kernels::UnaryOp;

// With the defaults of the attributes alpha and beta.
const std::map<std::string_view, Unary>& plain_functions() {
  static const std::map<std::string_view, Unary> functions = {
      {"Abs", {UnaryOp::kAbs}},
      {"Ceil", {UnaryOp::kCeil}},
      {"Cos", {UnaryOp::kCos}},
      {"Elu", {UnaryOp::kElu, 1, 1}},
      {"Erf", {UnaryOp::kErf}},
      {"Exp", {UnaryOp::kExp}},
      {"Floor", {UnaryOp::kFloor}},
      {"HardSigmoid", {UnaryOp::kHardSigmoid, 0.2F, 0.5F}},
      {"HardSwish", {UnaryOp::kHardSwish}},
      {"LeakyRelu", {UnaryOp::kLeakyRelu, 0.01F}},
      {"Log", {UnaryOp::kLog}},
      {"Mish", {UnaryOp::kMish}},
      {"Neg", {UnaryOp::kAffine, -1, -0.0F}},
      {"Reciprocal", {UnaryOp::kReciprocal}},
      {"Relu", {UnaryOp::kClip, 0, std::numeric_limits<float>::infinity()}},
      {"Round", {UnaryOp::kRound}},
      {"Sigmoid", {UnaryOp::kSigmoid}},
      {"Sin", {UnaryOp::kSin}},
      {"Softplus", {UnaryOp::kSoftplus}},
      {"Softsign", {UnaryOp::kSoftsign}},
      {"Sqrt", {UnaryOp::kSqrt}},
      {"Swish", {UnaryOp::kSwish, 1}},
      {"Tanh", {UnaryOp::kTanh}},
  };
  return functions;
}

std::optional<Unary> function_of_first_input(const Graph& graph, const Node& node) {
  const Attributes& attributes = node.attributes;
  if (const auto entry = plain_functions().find(node.op->name); entry != plain_functions().end()) {
    const Unary& usual = entry->second;
    return Unary{usual.op, attributes.get_float("alpha", usual.alpha), attributes.get_float("beta", usual.beta)};
  }
  if (node.is("Gelu"))
    return Unary{attributes.get_string("approximate", "none") == "tanh" ? UnaryOp::kGeluTanh : UnaryOp::kGelu};
  if (node.is("Selu") && node.op->opset >= 6) {
    return Unary{UnaryOp::kElu, attributes.get_float("alpha", 1.67326319F), attributes.get_float("gamma", 1.05070102F)};
  }
  const std::optional<ClipBounds> bounds = node.is("Clip") ? clip_bounds(node, input_infos(graph, node)) : std::nullopt;
  if (!bounds || std::isnan(bounds->lowest) || std::isnan(bounds->highest)) return std::nullopt;
  return Unary{UnaryOp::kClip, static_cast<float>(bounds->lowest), static_cast<float>(bounds->highest)};
}

// Adding minus zero changes no value, not even a zero's sign.
std::optional<Unary> function_with_scalar(const Node& node, float scalar, bool scalar_is_first) {
  if (node.is("Add")) return Unary{UnaryOp::kAffine, 1, scalar};
  if (node.is("Mul")) return Unary{UnaryOp::kAffine, scalar, -0.0F};
  if (node.is("Sub"))
    return scalar_is_first ? Unary{UnaryOp::kAffine, -1, scalar} : Unary{UnaryOp::kAffine, 1, -scalar};
  if (node.is("Pow") && !scalar_is_first) return Unary{UnaryOp::kPower, scalar};
  if (node.is("PRelu") && !scalar_is_first) return Unary{UnaryOp::kLeakyRelu, scalar};
  return std::nullopt;
}

}  // namespace

std::optional<UnaryCall> as_unary(const Graph& graph, const Node& node) {
  if (node.is(kDomain, "Elementwise") && node.inputs.size() == 1) {
    const std::vector<kernels::ChainLink> links = links_of(node.attributes, 1);
    if (links.size() == 1 && links[0].kind == kernels::ChainLink::Kind::kUnary)
      return UnaryCall{links[0].unary, node.input(0)};
  }
  if (!node.op->domain.empty()) return std::nullopt;
  if (const std::optional<Unary> function = function_of_first_input(graph, node))
    return UnaryCall{*function, node.input(0)};
  if (node.input_count() != 2 || !node.op->def->has(kElementwise)) return std::nullopt;
  for (const int slot : {1, 0}) {
    const std::optional<double> scalar = scalar_of(graph, node.input(slot));
    const TensorInfo& other = graph.info(node.input(1 - slot));
    if (!scalar || other.type != DType::kFloat32 || graph.info(node.input(slot)).rank() > other.rank()) continue;
    const std::optional<Unary> function = function_with_scalar(node, static_cast<float>(*scalar), slot == 0);
    if (function) return UnaryCall{*function, node.input(1 - slot)};
  }
  return std::nullopt;
}

std::optional<BinaryOp> as_binary(const Graph& graph, const Node& node) {
  static const std::map<std::string_view, BinaryOp> ops = {
      {"Add", BinaryOp::kAdd}, {"Sum", BinaryOp::kAdd}, {"Sub", BinaryOp::kSub},
      {"Mul", BinaryOp::kMul}, {"Div", BinaryOp::kDiv}, {"Max", BinaryOp::kMax},
      {"Min", BinaryOp::kMin}, {"Pow", BinaryOp::kPow}, {"PRelu", BinaryOp::kPRelu},
  };
  const auto entry = ops.find(node.op->name);
  const auto is_float32 = [&](ValueId id) { return graph.info(id).type == DType::kFloat32; };
  if (entry == ops.end() || !node.op->domain.empty() || !node.op->def->has(kElementwise)) return std::nullopt;
  if (node.input_count() < 2 || !std::ranges::all_of(node.inputs, is_float32)) return std::nullopt;
  return entry->second;
}

}  // namespace tindra::cpu
