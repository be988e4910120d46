#include "fused/functions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fused/elementwise.hpp"
#include "ops/evaluate.hpp"
#include "ops/math/clip.hpp"
#include "passes/pattern.hpp"

namespace tindra::fused {
namespace {

using kernels::BinaryOp;
using kernels::Unary;
using kernels::UnaryOp;

// Where a function's alpha or beta comes from: an attribute of the operator, or else this value.
struct Parameter {
  std::string_view attribute;
  float value = 0;

  float of(const Node& node) const { return attribute.empty() ? value : node.attributes.get_float(attribute); }
};

struct UnaryFunction {
  UnaryOp op;
  std::string_view name;
  std::string_view onnx;  // The operator that it stands for. Empty for those that the code below knows by other signs.
  Parameter alpha;
  Parameter beta;
};

// The first row of each function names it and defines it. Later ones are special cases.
constexpr auto kUnaryFunctions = std::to_array<UnaryFunction>({
    {UnaryOp::kAbs, "abs", "Abs"},
    {UnaryOp::kAcos, "acos", "Acos"},
    {UnaryOp::kAffine, "affine", "Affine", {"alpha"}, {"beta"}},
    {UnaryOp::kAffine, "affine", "Neg", {.value = -1}, {.value = -0.0F}},
    {UnaryOp::kAsin, "asin", "Asin"},
    {UnaryOp::kAtan, "atan", "Atan"},
    {UnaryOp::kCeil, "ceil", "Ceil"},
    {UnaryOp::kCelu, "celu", "Celu", {"alpha"}},
    {UnaryOp::kClip, "clip"},
    {UnaryOp::kClip, "clip", "Relu", {}, {.value = std::numeric_limits<float>::infinity()}},
    {UnaryOp::kCos, "cos", "Cos"},
    {UnaryOp::kElu, "elu", "Selu", {"alpha"}, {"gamma"}},
    {UnaryOp::kElu, "elu", "Elu", {"alpha"}, {.value = 1}},
    {UnaryOp::kErf, "erf", "Erf"},
    {UnaryOp::kExp, "exp", "Exp"},
    {UnaryOp::kFloor, "floor", "Floor"},
    {UnaryOp::kGelu, "gelu", "Gelu"},
    {UnaryOp::kGeluTanh, "gelu"},
    {UnaryOp::kHardSigmoid, "hard sigmoid", "HardSigmoid", {"alpha"}, {"beta"}},
    {UnaryOp::kHardSwish, "hard swish", "HardSwish"},
    {UnaryOp::kIdentity, "identity"},
    {UnaryOp::kLeakyRelu, "leaky relu", "LeakyRelu", {"alpha"}},
    {UnaryOp::kLog, "log", "Log"},
    {UnaryOp::kMish, "mish", "Mish"},
    {UnaryOp::kPower, "power"},
    {UnaryOp::kReciprocal, "reciprocal", "Reciprocal"},
    {UnaryOp::kRound, "round", "Round"},
    {UnaryOp::kSigmoid, "sigmoid", "Sigmoid"},
    {UnaryOp::kSign, "sign", "Sign"},
    {UnaryOp::kSin, "sin", "Sin"},
    {UnaryOp::kSnap, "8-bit grid"},
    {UnaryOp::kSoftplus, "softplus", "Softplus"},
    {UnaryOp::kSoftsign, "softsign", "Softsign"},
    {UnaryOp::kSqrt, "sqrt", "Sqrt"},
    {UnaryOp::kSwish, "swish", "Swish", {"alpha"}},
    {UnaryOp::kTanh, "tanh", "Tanh"},
});

struct BinaryFunction {
  BinaryOp op;
  std::string_view name;
  std::string_view onnx;
};

constexpr auto kBinaryFunctions = std::to_array<BinaryFunction>({
    {BinaryOp::kAdd, "add", "Add"},
    {BinaryOp::kAdd, "add", "Sum"},
    {BinaryOp::kSub, "sub", "Sub"},
    {BinaryOp::kMul, "mul", "Mul"},
    {BinaryOp::kDiv, "div", "Div"},
    {BinaryOp::kMax, "max", "Max"},
    {BinaryOp::kMin, "min", "Min"},
    {BinaryOp::kPow, "pow", "Pow"},
    {BinaryOp::kPRelu, "prelu", "PRelu"},
});

const auto& row_numbered(const auto& table, std::int64_t number) {
  const auto row =
      std::ranges::find(table, number, [](const auto& each) { return static_cast<std::int64_t>(each.op); });
  TINDRA_REQUIRE(row != table.end(), kInvalidModel, "there is no elementwise function with the number {}", number);
  return *row;
}

const UnaryFunction& row_of(UnaryOp op) { return row_numbered(kUnaryFunctions, static_cast<std::int64_t>(op)); }
const BinaryFunction& row_of(BinaryOp op) { return row_numbered(kBinaryFunctions, static_cast<std::int64_t>(op)); }

std::optional<Unary> function_of_first_input(const Graph& graph, const Node& node) {
  if (node.is("Gelu") && node.attributes.get_string("approximate") == "tanh") return Unary{UnaryOp::kGeluTanh};
  const auto* const row = std::ranges::find(kUnaryFunctions, node.op->name, &UnaryFunction::onnx);
  if (row != kUnaryFunctions.end()) return Unary{row->op, row->alpha.of(node), row->beta.of(node)};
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

Tensor snapped(const Twin& twin, const Tensor& x, float step, float lowest) {
  const Tensor zero_point =
      twin.apply("Cast", {Twin::number(-lowest)}, {{"to", static_cast<std::int64_t>(DType::kUInt8)}});
  const Tensor steps = twin.apply("QuantizeLinear", {x, Twin::number(step), zero_point});
  return twin.apply("DequantizeLinear", {steps, Twin::number(step), zero_point});
}

}  // namespace

std::optional<UnaryCall> as_unary(const Graph& graph, const Node& node) {
  if (is<Elementwise>(node) && node.inputs.size() == 1) {
    const std::vector<kernels::ChainLink> links = read<Elementwise>(node).links;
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
  const auto* const row = std::ranges::find(kBinaryFunctions, node.op->name, &BinaryFunction::onnx);
  const auto is_float32 = [&](ValueId id) { return graph.info(id).type == DType::kFloat32; };
  if (row == kBinaryFunctions.end() || !node.op->domain.empty() || !node.op->def->has(kElementwise))
    return std::nullopt;
  if (node.input_count() < 2 || !std::ranges::all_of(node.inputs, is_float32)) return std::nullopt;
  return row->op;
}

Tensor apply(const Twin& twin, const Unary& function, const Tensor& x) {
  const Tensor alpha = Twin::number(function.alpha);
  switch (function.op) {
    case UnaryOp::kIdentity: return x;
    case UnaryOp::kClip: return twin.apply("Clip", {x, alpha, Twin::number(function.beta)});
    case UnaryOp::kGeluTanh: return twin.apply("Gelu", {x}, {{"approximate", std::string("tanh")}});
    case UnaryOp::kPower: return twin.apply("Pow", {x, alpha});
    case UnaryOp::kSnap: return snapped(twin, x, function.alpha, function.beta);
    default: break;
  }
  const UnaryFunction& row = row_of(function.op);
  Attributes attributes;
  if (!row.alpha.attribute.empty()) attributes.set(row.alpha.attribute, function.alpha);
  if (!row.beta.attribute.empty()) attributes.set(row.beta.attribute, function.beta);
  return twin.apply(row.onnx, {x}, std::move(attributes));
}

Tensor apply(const Twin& twin, BinaryOp op, const Tensor& a, const Tensor& b) {
  return twin.apply(row_of(op).onnx, {a, b});
}

UnaryOp unary_numbered(std::int64_t number) { return row_numbered(kUnaryFunctions, number).op; }
BinaryOp binary_numbered(std::int64_t number) { return row_numbered(kBinaryFunctions, number).op; }

std::string_view function_name(const Unary& function) {
  const bool is_relu = function.op == UnaryOp::kClip && function.alpha == 0 && std::isinf(function.beta);
  return is_relu ? "relu" : row_of(function.op).name;
}

std::string_view function_name(BinaryOp op) { return row_of(op).name; }

std::string activation_text(const Unary& activation) {
  return activation.op != UnaryOp::kIdentity ? fmt::format(" + {}", function_name(activation)) : "";
}

}  // namespace tindra::fused
