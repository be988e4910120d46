#include <algorithm>
#include <limits>

#include "ops/control/pieces.hpp"
#include "ops/control/subgraph_shapes.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/rules.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

bool is_true(const Tensor& condition) {
  TINDRA_REQUIRE(condition.type() == DType::kBool && condition.size() == 1, kRunFailed,
                 "a condition must be one bool, not {} {}", name_of(condition.type()), to_string(condition.shape()));
  return condition.bytes()[0] != std::byte{0};
}

std::string_view branch_for(const Tensor& condition) { return is_true(condition) ? "then_branch" : "else_branch"; }

void infer_if(InferContext& context) {
  expect_type(context, 0, {DType::kBool});
  for (const char* branch : {"then_branch", "else_branch"}) {
    expect_ports(context.node(), branch, 0, context.output_count());
  }
  if (has_only_constants(context)) return;
  const auto infer = [&](std::string_view branch) {
    return infer_subgraph(context.node(), context.inputs(), branch, {});
  };
  const Tensor& condition = context.input(0).constant;
  const std::vector<TensorInfo> one = infer(condition ? branch_for(condition) : "then_branch");
  const std::vector<TensorInfo> other = condition ? one : infer("else_branch");
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, common_info(one[i], other[i]));
}

void compute_if(ComputeContext& context) {
  SubgraphCall branch = context.subgraph(branch_for(context.input(0)), 0);
  const std::span<Tensor> results = branch.run();
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, std::move(results[i]));
}

// The body takes the iteration's number, the condition and the carried values. It gives the condition, the carried
// values and the values to stack.
constexpr int kFirstCarried = 2;

int carried_count(const Node& loop) { return std::max(loop.input_count() - kFirstCarried, 0); }

// The iteration's number and the condition are scalars, unless the body asks for vectors of one.
Shape loop_scalar_shape(const Node& loop, int input) {
  return loop.attributes.get_graph("body").inputs()[input].type.shape.size() == 1 ? Shape{1} : Shape();
}

Iterations infer_loop_body(const Node& loop, std::span<const TensorInfo* const> inputs) {
  const InferContext context(loop, inputs, {});
  std::vector<TensorInfo> arguments{{DType::kInt64, to_syms(loop_scalar_shape(loop, 0))},
                                    {DType::kBool, to_syms(loop_scalar_shape(loop, 1))}};
  for (int i = kFirstCarried; i < loop.input_count(); ++i) arguments.push_back(context.input(i));
  return infer_iterations(loop, inputs, std::move(arguments), {kFirstCarried, 1, carried_count(loop)});
}

void expect_loop_ports(const Node& loop) {
  const int carried = carried_count(loop);
  const std::int64_t outputs = std::ssize(loop.outputs);
  TINDRA_REQUIRE(outputs >= carried, kInvalidModel, "{} values are carried, but there are {} outputs", carried,
                 outputs);
  expect_ports(loop, "body", kFirstCarried + carried, 1 + outputs);
}

std::vector<TensorInfo> loop_body_inputs(const InferContext& context) {
  expect_loop_ports(context.node());
  return infer_loop_body(context.node(), context.inputs()).inputs;
}

// Whether the body of a loop that starts with a true condition always gives a true one back.
bool never_breaks(const Graph& body) {
  ValueId condition = body.outputs()[0].value;
  const Node* source = body.producer(condition);
  if (source != nullptr && source->is("Identity")) condition = source->input(0);
  const Tensor& fixed = body.constant(condition);
  return condition == body.inputs()[1].value || (fixed.type() == DType::kBool && fixed.size() == 1 && is_true(fixed));
}

void infer_loop(InferContext& context) {
  const int carried = carried_count(context.node());
  expect_type(context, 0, {DType::kInt64});
  expect_type(context, 1, {DType::kBool});
  expect_loop_ports(context.node());
  if (has_only_constants(context)) return;
  Sym trips = Sym::unknown();
  if (context.has_input(0) && !context.has_input(1) && never_breaks(context.attributes().get_graph("body"))) {
    const std::vector<Sym> limit = context.input(0).elements().value_or(std::vector<Sym>());
    if (limit.size() == 1) trips = max(limit[0], 0);
  }
  const std::vector<TensorInfo> results = infer_loop_body(context.node(), context.inputs()).outputs;
  for (int i = 0; i < context.output_count(); ++i) {
    context.set_output(i, i < carried ? results[1 + i] : stacked_info(results[1 + i], 0, trips));
  }
}

void compute_loop(ComputeContext& context) {
  const Node& node = context.node();
  const int carried = carried_count(node);
  const std::int64_t limit =
      context.has_input(0) ? scalar_int(context.input(0)) : std::numeric_limits<std::int64_t>::max();
  bool goes_on = !context.has_input(1) || is_true(context.input(1));
  SubgraphCall body = context.subgraph("body", kFirstCarried + carried);
  const Shape counter_shape = loop_scalar_shape(node, 0);
  // The body runs only while the condition holds.
  body.argument(1) = Tensor::of<bool>(loop_scalar_shape(node, 1), {true});
  for (int i = 0; i < carried; ++i) body.argument(kFirstCarried + i) = context.input(kFirstCarried + i);
  std::vector<std::vector<Tensor>> stacks(context.output_count());
  std::int64_t trips = 0;
  for (; trips < limit && goes_on; ++trips) {
    body.argument(0) = Tensor(DType::kInt64, counter_shape);
    *body.argument(0).mutable_data<std::int64_t>() = trips;
    const std::span<Tensor> results = body.run();
    goes_on = is_true(results[0]);
    for (int i = 0; i < context.output_count(); ++i) {
      (i < carried ? body.argument(kFirstCarried + i) : stacks[i].emplace_back()) = std::move(results[1 + i]);
    }
  }

  std::vector<TensorInfo> unrun;
  if (trips == 0) unrun = infer_loop_body(node, ComputeInfos(context).inputs()).outputs;
  for (int i = 0; i < context.output_count(); ++i) {
    if (i < carried) {
      context.set_output(i, body.argument(kFirstCarried + i));
    } else if (trips == 0) {
      context.set_output(i, stack_of_nothing(unrun[1 + i], node.attributes.get_graph("body").outputs()[1 + i], 0));
    } else {
      context.set_output(i, stack_pieces(stacks[i], 0));
    }
  }
}

}  // namespace

void register_control_flow(OpRegistry& registry) {
  constexpr unsigned kTraits = kShapeFromData | kAcceptsUnknownRank;
  registry.add({"If", 1, "cond -> outputs... | else_branch:graph!, then_branch:graph!", infer_if, compute_if, kTraits});
  registry.add(
      {.name = "Loop",
       .signature = "M?, cond?, v_initial...@-10, v_initial?...@11- -> v_final_and_scan_outputs... | body:graph!",
       .infer = infer_loop,
       .compute = compute_loop,
       .traits = kTraits,
       .body_inputs = loop_body_inputs});
}

}  // namespace tindra
