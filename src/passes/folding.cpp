#include "passes/folding.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "ops/quantization.hpp"
#include "passes/operands.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kMostFoldedFlops = std::int64_t{1} << 31U;
constexpr std::size_t kLargeWeightBytes = std::size_t{64} << 10U;

// The bytes of the constants that only this node reads.
std::size_t bytes_freed_by(const Graph& graph, const Node& node) {
  std::size_t bytes = 0;
  for (const ValueId input : node.inputs) {
    if (input == ValueId::kNone || graph.value(input).uses.size() != 1 || graph.value(input).is_output()) continue;
    bytes += graph.constant(input).byte_size();
  }
  return bytes;
}

bool reads_only_type(const Node& node, std::size_t slot) { return slot == 1 && node.is("CastLike"); }

bool has_constant_inputs(const Graph& graph, const Node& node) {
  for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const TensorInfo& info = graph.info(node.inputs[slot]);
    if (node.inputs[slot] == ValueId::kNone || info.constant) continue;
    if (!reads_only_type(node, slot) || !is_plain(info.type)) return false;
  }
  return true;
}

// As it is, or transposed.
bool is_only_multiplied_or_looked_up(const Graph& graph, ValueId weights, bool may_be_transposed = true) {
  const Value& value = graph.value(weights);
  return !value.is_output() && std::ranges::all_of(value.uses, [&](Use use) {
    const Node& reader = graph.node(use.node);
    if (reader.is("Transpose") && reader.output() != ValueId::kNone)
      return may_be_transposed && is_only_multiplied_or_looked_up(graph, reader.output(), false);
    return reader.is("Gather") ? use.slot == 0 : use.slot < 2 && (reader.is("MatMul") || reader.is("Gemm"));
  });
}

// Whether a product multiplies these weights, or the transpose of this matrix, by something dequantised.
bool meets_quantized_input(const Graph& graph, ValueId weights, bool may_be_transposed = true) {
  return std::ranges::any_of(graph.value(weights).uses, [&](Use use) {
    const Node& reader = graph.node(use.node);
    if (reader.is("Transpose") && reader.output() != ValueId::kNone)
      return may_be_transposed && graph.info(weights).rank() == 2 &&
             meets_quantized_input(graph, reader.output(), false);
    if (use.slot != 1 || !(reader.is("Conv") || reader.is("MatMul") || reader.is("Gemm"))) return false;
    const Node* left = graph.producer(reader.input(0));
    while (left != nullptr && selects_from_first_input(graph, *left)) left = graph.producer(left->input(0));
    return left != nullptr && left->is("DequantizeLinear");
  });
}

}  // namespace

ConstantFolder::ConstantFolder(const Graph& graph, const RewriteOptions& options) : options_(options) {
  if (options.target == Target::kPortable) return;
  growth_left_ = kRuntimeGrowthBytes;
  for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
    growth_left_ += kRuntimeGrowthFactor * graph.constant(static_cast<ValueId>(i)).byte_size();
  }
}

std::vector<Tensor> ConstantFolder::fold(const Graph& graph, const Node& node) {
  const auto is_known = [&](ValueId output) { return output == ValueId::kNone || graph.constant(output); };
  const bool rule_gave_values = std::ranges::all_of(node.outputs, is_known);
  if ((!rule_gave_values && !has_constant_inputs(graph, node)) || is_better_unfolded(graph, node)) return {};

  const bool is_view = options_.target == Target::kRuntime && node.op->def->has(kReshapes);
  const std::size_t free_bytes =
      kSmallConstantBytes + (is_view ? graph.constant(node.input(0)).byte_size() : bytes_freed_by(graph, node));
  std::vector<Tensor> results;
  if (rule_gave_values) {
    for (const ValueId output : node.outputs) results.push_back(graph.constant(output));
  } else {
    results = compute(graph, node, free_bytes + growth_left_);
  }
  std::size_t bytes = 0;
  for (const Tensor& result : results) {
    if (is_container(result.type())) return {};  // A file cannot hold one as a constant.
    bytes += result.byte_size();
  }
  if (bytes > free_bytes + growth_left_) return {};
  growth_left_ -= bytes - std::min(bytes, free_bytes);
  return results;
}

std::vector<Tensor> ConstantFolder::compute(const Graph& graph, const Node& node, std::size_t most_bytes) const {
  std::vector<TensorInfo> outputs;
  Sym bytes = 0;
  for (const ValueId output : node.outputs) {
    const TensorInfo& info = outputs.emplace_back(graph.info(output));
    if (is_container(info.type)) return {};
    if (info.fixed_shape()) bytes = bytes + product(*info.shape) * static_cast<std::int64_t>(size_of(info.type));
  }
  if (!bytes.is_constant() || static_cast<std::size_t>(bytes.value()) > most_bytes) return {};
  try {
    if (count_flops(node, input_infos(graph, node), outputs).lowest() > kMostFoldedFlops) return {};
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      const bool stands_in = reads_only_type(node, inputs.size()) && input != ValueId::kNone;
      inputs.push_back(stands_in ? Tensor(graph.info(input).type, {0}) : graph.constant(input));
    }
    return evaluate_node(node, inputs, {options_.threads});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    return {};
  }
}

bool ConstantFolder::is_better_unfolded(const Graph& graph, const Node& node) const {
  // Other runtimes recognise a quantised operator by the DequantizeLinear nodes before it.
  if (options_.target == Target::kPortable) return quantization_of(node).only_dequantizes();

  // So does Tindra, which multiplies the integers themselves if both factors are quantised.
  if (node.is("DequantizeLinear") && node.output() != ValueId::kNone) {
    // It also keeps a large matrix of weights in its few bits.
    const Tensor& numbers = graph.constant(node.input(0));
    const bool is_large = numbers.rank() == 2 && numbers.size() >= kFewestNarrowWeights;
    return meets_quantized_input(graph, node.output()) ||
           (is_large && is_only_multiplied_or_looked_up(graph, node.output()));
  }

  // Packing reads a weight either way round, which saves a pass over it and a copy.
  if (!node.is("Transpose") || node.output() == ValueId::kNone) return false;
  const Tensor& weight = graph.constant(node.input(0));
  return (weight.type() == DType::kFloat32 || weight.type() == DType::kFloat16) && weight.rank() == 2 &&
         weight.byte_size() >= kLargeWeightBytes && is_only_multiplied_or_looked_up(graph, node.output());
}

}  // namespace tindra
