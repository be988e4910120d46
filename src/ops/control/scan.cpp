#include <algorithm>

#include "ops/control/pieces.hpp"
#include "ops/control/subgraph_shapes.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/rules.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

// The body takes the states and one slice of each scanned input. It gives the states and the values to stack.
struct ScanSettings {
  explicit ScanSettings(const Node& node) : first_input(node.op->opset < 9 ? 1 : 0) {
    const std::int64_t scanned = positive_int(node.attributes, "num_scan_inputs");
    const std::int64_t outputs = std::ssize(node.outputs);
    const std::int64_t rest = node.input_count() - first_input - scanned;
    TINDRA_REQUIRE(rest >= 0 && rest <= outputs, kInvalidModel,
                   "'num_scan_inputs' is {}, which does not suit {} inputs and {} outputs", scanned,
                   node.input_count() - first_input, outputs);
    states = static_cast<int>(rest);
    expect_ports(node, "body", states + scanned, outputs);
    const auto read = [&](std::string_view name, std::int64_t count) {
      Ints values = node.attributes.get_ints(name, Ints(count));
      TINDRA_REQUIRE(std::ssize(values) == count, kInvalidModel, "'{}' must have {} values, not {}", name, count,
                     values.size());
      return values;
    };
    input_axes = read("scan_input_axes", scanned);
    input_reversed = read(is_batched() ? "directions" : "scan_input_directions", scanned);
    output_axes = read("scan_output_axes", outputs - states);
    output_reversed = read("scan_output_directions", outputs - states);
  }

  // In opset 8 everything has a leading batch axis, and the first input holds the sequences' lengths.
  bool is_batched() const { return first_input == 1; }

  int first_input;
  int states = 0;
  Ints input_axes;
  Ints input_reversed;
  Ints output_axes;
  Ints output_reversed;
};

// Takes the axis out of what is known of a scanned input, and checks its size against the others'.
void remove_scanned_axis(TensorInfo& info, std::int64_t axis, Sym& common_size) {
  info = common_info(info, info);
  if (!info.shape) return;
  const auto position = info.shape->begin() + normalize_axis(axis, info.rank());
  expect_equal(common_size, *position, "the sizes of the scanned axes");
  if (!common_size.is_constant()) common_size = *position;
  info.shape->erase(position);
}

struct ScanShapes {
  ScanShapes(const ScanSettings& settings, const InferContext& context) {
    for (int i = 0; i < context.input_count() - settings.first_input; ++i) {
      TensorInfo& info = arguments.emplace_back(context.input(settings.first_input + i));
      if (settings.is_batched()) remove_scanned_axis(info, 0, batch);
      if (i >= settings.states) remove_scanned_axis(info, settings.input_axes[i - settings.states], steps);
    }
  }

  Iterations infer_body(const ScanSettings& settings, const InferContext& context) const {
    return infer_iterations(context.node(), context.inputs(), arguments, {0, 0, settings.states});
  }

  std::vector<TensorInfo> arguments;
  Sym batch = Sym::unknown();
  Sym steps = Sym::unknown();
};

void infer_scan(InferContext& context) {
  const ScanSettings settings(context.node());
  const ScanShapes shapes(settings, context);
  if (has_only_constants(context)) return;
  std::vector<TensorInfo> results = shapes.infer_body(settings, context).outputs;
  for (int i = 0; i < context.output_count(); ++i) {
    TensorInfo& info = results[i];
    if (i >= settings.states) info = stacked_info(info, settings.output_axes[i - settings.states], shapes.steps);
    context.set_output(i, settings.is_batched() ? stacked_info(info, 0, shapes.batch) : info);
  }
}

std::vector<TensorInfo> scan_body_inputs(const InferContext& context) {
  const ScanSettings settings(context.node());
  return ScanShapes(settings, context).infer_body(settings, context).inputs;
}

// Scans the first `length` of `steps` slices. The stacked outputs hold zeros for the others.
std::vector<Tensor> run_scan(const ComputeContext& context, const ScanSettings& settings,
                             std::span<const Tensor> inputs, std::int64_t length, std::int64_t steps) {
  SubgraphCall body = context.subgraph("body", inputs.size());
  for (int i = 0; i < settings.states; ++i) body.argument(i) = inputs[i];
  std::vector<std::vector<Tensor>> stacks(settings.output_axes.size());
  for (std::int64_t step = 0; step < length; ++step) {
    for (std::size_t i = 0; i < settings.input_axes.size(); ++i) {
      const Tensor& input = inputs[settings.states + i];
      body.argument(settings.states + i) = pick_piece(input, normalize_axis(settings.input_axes[i], input.rank()),
                                                      settings.input_reversed[i] != 0 ? length - 1 - step : step);
    }
    const std::span<Tensor> results = body.run();
    for (int i = 0; i < settings.states; ++i) body.argument(i) = std::move(results[i]);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(std::move(results[settings.states + i]));
  }
  std::vector<Tensor> values(settings.states);
  for (int i = 0; i < settings.states; ++i) values[i] = body.argument(i);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    std::vector<Tensor>& stack = stacks[i];
    if (settings.output_reversed[i] != 0) std::ranges::reverse(stack);
    stack.resize(steps, Tensor::zeros(stack[0].type(), stack[0].shape()));
    values.push_back(stack_pieces(stack, settings.output_axes[i]));
  }
  return values;
}

std::vector<Tensor> run_batched_scan(const ComputeContext& context, const ScanSettings& settings,
                                     std::span<const Tensor> inputs, std::int64_t steps) {
  const std::int64_t batch = inputs[0].shape()[0];
  const Ints lengths = context.has_input(0) ? to_int64s(context.input(0)) : Ints();
  if (context.has_input(0)) expect_equal(std::ssize(lengths), batch, "the number of lengths and the batch size");
  std::vector<std::vector<Tensor>> stacks(context.output_count());
  for (std::int64_t n = 0; n < batch; ++n) {
    const std::int64_t length = lengths.empty() ? steps : lengths[n];
    TINDRA_REQUIRE(length >= 1 && length <= steps, kRunFailed, "a sequence length is {}, but must be 1 to {}", length,
                   steps);
    std::vector<Tensor> sample;
    for (const Tensor& input : inputs) sample.push_back(pick_piece(input, 0, n));
    std::vector<Tensor> results = run_scan(context, settings, sample, length, steps);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(std::move(results[i]));
  }
  std::vector<Tensor> outputs(stacks.size());
  std::ranges::transform(stacks, outputs.begin(), [](const auto& stack) { return stack_pieces(stack, 0); });
  return outputs;
}

void compute_scan(ComputeContext& context) {
  const ScanSettings settings(context.node());
  const ComputeInfos infos(context);
  const InferContext known(context.node(), infos.inputs(), {});
  const ScanShapes shapes(settings, known);
  const std::int64_t steps = shapes.steps.value();
  const auto inputs = context.inputs().subspan(settings.first_input, shapes.arguments.size());
  std::vector<Tensor> outputs;
  if (settings.is_batched()) {
    outputs = run_batched_scan(context, settings, inputs, steps);
  } else if (steps > 0) {
    outputs = run_scan(context, settings, inputs, steps, steps);
  } else {
    const std::vector<TensorInfo> unrun = shapes.infer_body(settings, known).outputs;
    const std::vector<GraphPort>& ports = context.attributes().get_graph("body").outputs();
    for (int i = 0; i < context.output_count(); ++i) {
      outputs.push_back(i < settings.states
                            ? inputs[i]
                            : stack_of_nothing(unrun[i], ports[i], settings.output_axes[i - settings.states]));
    }
  }
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, std::move(outputs[i]));
}

}  // namespace

void register_scan(OpRegistry& registry) {
  registry.add(
      {.name = "Scan",
       .since = 8,
       .signature =
           "sequence_lens?@-8, initial_state_and_scan_inputs... -> final_state_and_scan_outputs... | body:graph!, "
           "directions:ints@-8, num_scan_inputs:int!, scan_input_axes:ints@9-, scan_input_directions:ints@9-, "
           "scan_output_axes:ints@9-, scan_output_directions:ints@9-",
       .infer = infer_scan,
       .compute = compute_scan,
       .traits = kShapeFromData | kAcceptsUnknownRank,
       .body_inputs = scan_body_inputs});
}

}  // namespace tindra
