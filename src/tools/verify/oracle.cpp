#include "tools/verify/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/cancellation.hpp"
#include "ops/evaluate.hpp"
#include "ops/ml/ml.hpp"
#include "ops/quantization.hpp"
#include "passes/subgraphs.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/verify/quantization.hpp"
#include "tools/verify/rounding.hpp"

namespace tindra {
namespace {

// Constants this small are settings, such as a Resize's scales, where larger ones are weights.
constexpr std::int64_t kLargestSetting = 8;

constexpr double kRoundsToInfiniteHalf = 65520;

// Converts the tensor, or those that it contains, if of type `from`.
Tensor retyped(const Tensor& tensor, DType from, DType to) {
  if (!is_container(tensor.type())) return tensor.type() == from ? convert(tensor, to) : tensor;
  Tensor container(tensor.type(), tensor.shape());
  std::ranges::transform(tensor.values<Tensor>(), container.mutable_data<Tensor>(),
                         [&](const Tensor& item) { return retyped(item, from, to); });
  return container;
}

bool is_held_half(const Tensor& tensor) { return tensor.type() == DType::kFloat32; }

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (const double value : to_doubles(tensor)) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// How far the node's results go beyond float16's range, or 0 if they do not, or merely follow an argument that does.
double overflow_of(const Node& node, std::span<const Tensor> arguments, std::span<const Tensor> results) {
  const auto beyond_range = [](const Tensor& tensor) {
    const double largest = largest_finite(tensor);
    return largest >= kRoundsToInfiniteHalf ? largest : 0;
  };
  const bool casts = node.is("Cast") || node.is("CastLike");
  double largest = 0;
  for (const Tensor& result : results) {
    if (!is_held_half(result)) continue;
    const bool is_from_numbers = casts && is_plain(arguments[0].type());
    largest = std::max(largest, beyond_range(is_from_numbers ? arguments[0] : result));
  }
  const auto has_overflowed = [&](const Tensor& argument) {
    return is_held_half(argument) && beyond_range(argument) > 0;
  };
  return largest > 0 && std::ranges::none_of(arguments, has_overflowed) ? largest : 0;
}

}  // namespace

Tensor with_true_float16(const Tensor& held) { return retyped(held, DType::kFloat32, DType::kFloat16); }

DType named_type(const Node& node) {
  for (const std::string_view name : {"to", "dtype", "output_dtype", "output_datatype", "value"}) {
    const AttributeValue* given = node.attributes.find(name);
    if (const auto* tensor = std::get_if<Tensor>(given)) return tensor->type();
    if (const auto* code = std::get_if<std::int64_t>(given); code != nullptr && *code != 0)
      return dtype_from_onnx(*code);
  }
  return DType::kUnknown;
}

Oracle::Oracle(int threads, OverflowObserver on_overflow)
    : threads_(threads),
      on_overflow_(std::move(on_overflow)),
      plain_({.threads = threads}),
      wide_({.float64 = true, .threads = threads}) {}

Oracle Oracle::with(const Noise& noise) const {
  Oracle noisy(threads_);
  noisy.noise_ = noise;
  return noisy;
}

Oracle Oracle::in_own_types() const {
  Oracle narrow(threads_);
  narrow.widens_ = false;
  return narrow;
}

Tensor Oracle::held(const Tensor& tensor) const {
  if (!widens_) return tensor;
  return retyped(retyped(tensor, DType::kFloat32, DType::kFloat64), DType::kFloat16, DType::kFloat32);
}

std::vector<Tensor> Oracle::run_node(const Graph& graph, const Node& node, std::vector<Tensor> arguments) const {
  if (has_subgraphs(node)) {
    return with_context([&] { return describe(graph, node, arguments); },
                        [&] { return evaluate_node(node, arguments, {Threads(threads_), this}); });
  }
  if (!widens_) return plain_.run_node(graph, node, std::move(arguments));
  std::vector<Tensor> results = run_widened(graph, node, arguments);
  if (on_overflow_) {
    if (const double largest = overflow_of(node, arguments, results); largest > 0) on_overflow_(graph, node, largest);
  }
  return results;
}

std::vector<Tensor> Oracle::run_widened(const Graph& graph, const Node& node, std::vector<Tensor> arguments) const {
  // What these compute depends on their arguments' very types.
  if (node.is("BitCast") || node.is("CastLike") || quantization_of(node).only_quantizes())
    std::ranges::transform(arguments, arguments.begin(), with_true_float16);
  const auto may_hold_halves = [](const Tensor& tensor) { return is_held_half(tensor) || is_container(tensor.type()); };
  const bool passes_halves_on = named_type(node) == DType::kUnknown && std::ranges::any_of(arguments, may_hold_halves);
  std::vector<Tensor> results = (passes_halves_on ? plain_ : wide_).run_node(graph, node, std::move(arguments));
  for (std::size_t i = 0; i < results.size(); ++i) {
    // A norm's statistics are float32 whatever its input is.
    const bool is_statistic = i > 0 && node.is("LayerNormalization");
    results[i] = is_statistic ? held(results[i]) : retyped(results[i], DType::kFloat16, DType::kFloat32);
  }
  return results;
}

std::vector<Tensor> Oracle::run_noisily(const Dataflow& flow, const Node& node, std::vector<Tensor> arguments) const {
  const auto seed = [&](int slot, int draw) { return index_of(node.inputs[slot]) + (std::uint64_t{1} << 32U) * draw; };
  const Quantization quantization = quantization_of(node);
  if (noise_.jitter > 0 && node.op->def != nullptr && !node.op->def->has(kReshapes) && flow.is_data(node.output())) {
    const std::vector<int> scales = quantization.rounds_result ? quantization.all_scales() : std::vector<int>();
    for (int slot = 0; slot < std::ssize(arguments); ++slot) {
      // Where the data are integers, it is through the scales that rounding comes in.
      const bool is_scale = std::ranges::count(scales, slot) != 0;
      if (!flow.is_data(node.inputs[slot]) && !is_scale && arguments[slot].size() <= kLargestSetting) continue;
      arguments[slot] = jittered(arguments[slot], noise_.draw % 2 == 0 ? noise_.jitter : -noise_.jitter,
                                 seed(slot, noise_.draw / 2), is_scale ? WholeNumbers::kMove : WholeNumbers::kStay);
    }
  }
  // A support vector machine's terms mostly cancel, and its weights are no inputs.
  if (noise_.jitter > 0 && node.op->domain == kMlDomain && node.attributes.has("support_vectors")) {
    const Tensor moved = jittered(list_as_tensor(node.attributes.find("coefficients")), noise_.jitter,
                                  seed(0, noise_.draw), WholeNumbers::kMove);
    Node noisy = node;
    noisy.attributes.set("coefficients", Floats(moved.data<float>(), moved.data<float>() + moved.size()));
    return run_node(flow.graph(), noisy, std::move(arguments));
  }
  if (noise_.moves_subnormals && flow.is_data(node.output())) {
    for (int slot = 0; slot < std::ssize(arguments); ++slot)
      arguments[slot] = with_subnormals_moved(arguments[slot], seed(slot, noise_.draw));
  }
  if (noise_.activation_step > 0 && quantization.activation_block > 0) {
    arguments[0] = rounded_in_blocks(arguments[0], quantization.activation_block, noise_.activation_step, noise_.draw);
  }
  if (!noise_.moves_steps || (quantization.weight_bits > 0 && !noise_.moves_blocked_weights))
    return run_node(flow.graph(), node, std::move(arguments));

  for (const int slot : quantization.numbers) {
    Tensor& numbers = arguments[slot];
    numbers = quantization.weight_bits > 0 && numbers.type() == DType::kUInt8
                  ? packed_moved_by_steps(numbers, quantization.weight_bits, seed(slot, noise_.draw))
                  : moved_by_steps(numbers, seed(slot, noise_.draw), !flow.is_data(node.inputs[slot]));
  }
  std::vector<Tensor> results = run_node(flow.graph(), node, arguments);
  if (!quantization.result_scale) return results;
  const int slot = *quantization.result_scale;
  const std::vector<double> zero_points =
      node.input(slot + 1) != ValueId::kNone ? to_doubles(arguments[slot + 1]) : std::vector{0.0};
  if (arguments[slot].size() != 1) return results;
  arguments[slot] =
      convert(Tensor::of<double>({}, {kCoarserScale * to_doubles(arguments[slot])[0]}), arguments[slot].type());
  results[0] = moved_by_clipping(results[0], run_node(flow.graph(), node, std::move(arguments))[0], zero_points[0]);
  return results;
}

std::vector<Tensor> Oracle::run(const Graph& graph, std::span<const Tensor> inputs) const {
  throw_if_stopped();
  std::vector<ValueId> entering;
  std::vector<ValueId> targets;
  for (const GraphPort& port : graph.inputs()) entering.push_back(port.value);
  entering.insert(entering.end(), graph.captures().begin(), graph.captures().end());
  for (const GraphPort& port : graph.outputs()) targets.push_back(port.value);
  const auto given = [&](ValueId id) {
    const auto i = static_cast<std::size_t>(std::ranges::find(entering, id) - entering.begin());
    // FlexAttention gives its subgraphs the type that they declare, whatever its own inputs are held in.
    return i < graph.inputs().size() && inputs[i].type() == graph.inputs()[i].type.element ? held(inputs[i])
                                                                                           : inputs[i];
  };
  const Dataflow flow(graph);
  // In here settings cannot be told from data, so jitter stays with the node that holds the graph.
  Oracle inner = *this;
  inner.noise_.jitter = 0;
  return inner.replay(flow, flow.order(), targets, given);
}

std::vector<Tensor> Oracle::replay(const Dataflow& flow, std::span<const NodeId> nodes,
                                   std::span<const ValueId> targets, FunctionRef<Tensor(ValueId)> given) const {
  const Graph& graph = flow.graph();
  std::unordered_map<ValueId, std::size_t> reads_left;
  for (const ValueId id : targets) ++reads_left[id];
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.node(id).inputs) ++reads_left[input];
  }
  std::unordered_map<ValueId, Tensor> made;
  const auto take = [&](ValueId id) {
    if (id == ValueId::kNone) return Tensor();
    const auto entry = made.find(id);
    if (entry == made.end()) return graph.constant(id) ? held(graph.constant(id)) : given(id);
    Tensor tensor = entry->second;
    if (--reads_left[id] == 0) made.erase(entry);
    return tensor;
  };

  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    std::vector<Tensor> arguments(node.inputs.size());
    std::ranges::transform(node.inputs, arguments.begin(), take);
    const std::vector<Tensor> results = run_noisily(flow, node, std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] && reads_left.contains(node.outputs[i])) made[node.outputs[i]] = results[i];
    }
  }
  std::vector<Tensor> results(targets.size());
  std::ranges::transform(targets, results.begin(), take);
  return results;
}

std::vector<Tensor> Oracle::compute(const Dataflow& flow, const NamedTensors& inputs,
                                    std::span<const ValueId> targets) const {
  const std::vector<GraphPort>& ports = flow.graph().inputs();
  const std::vector<Tensor> tensors = match_inputs(ports, inputs);
  const auto input = [&](ValueId id) {
    return held(tensors.at(std::ranges::find(ports, id, &GraphPort::value) - ports.begin()));
  };
  return replay(flow, flow.nodes_for(targets, [](ValueId) { return false; }), targets, input);
}

}  // namespace tindra
