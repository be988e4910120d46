#include "passes/shape_expression.hpp"

#include <algorithm>

#include "passes/edits.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

constexpr std::string_view kShapeExpression = "ShapeExpression";

void infer_shape_expression(InferContext& context) {
  std::vector<const SymShape*> shapes(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) shapes[i] = &context.shape(i);
  std::vector<Sym> elements = SymProgram::decode(context.attributes().get_ints("program")).evaluate(shapes);
  const Ints& shape = context.attributes().get_ints("shape");
  TINDRA_REQUIRE(element_count(shape) == std::ssize(elements), kInvalidModel, "{} elements do not fill the shape {}",
                 elements.size(), to_string(shape));
  context.set_output(0, dtype_from_onnx(context.attributes().get_int("type")), to_syms(shape));
  context.set_elements(0, std::move(elements));
}

// Reached only if the shape rule could not give the value.
void compute_shape_expression(ComputeContext& /*context*/) {
  fail(ErrorCode::kRunFailed, "arithmetic on the inputs' shapes overflows or divides by zero");
}

bool follows_from_input_shapes(const TensorInfo& info) {
  return !info.symbolic.empty() && std::ranges::all_of(info.symbolic, depends_only_on_inputs);
}

}  // namespace

const OpRegistry& shape_expression_operators() {
  // Never destroyed, since nodes of a static session point into it.
  static const OpRegistry* const registry = [] {
    auto* all = new OpRegistry;
    all->add({kShapeExpression, 1, "inputs?... -> value | program:ints!, type:int!, shape:ints!",
              infer_shape_expression, compute_shape_expression, kReadsOnlyShapes, nullptr, kInternalDomain});
    return all;
  }();
  return *registry;
}

ShapeExpression shape_expression(const Graph& graph, std::span<const Sym> elements, DType type, const Shape& shape) {
  static const std::shared_ptr<const OpType> op =
      shape_expression_operators().type(kInternalDomain, kShapeExpression, 1);
  SymProgram program = SymProgram::compile(elements);
  std::vector<ValueId> inputs;
  for (SymProgram::Instruction& step : program.instructions) {
    if (step.op != SymProgram::Op::kDimension) continue;
    const ValueId input = graph.inputs()[step.a].value;
    step.a = std::ranges::find(inputs, input) - inputs.begin();
    if (step.a == std::ssize(inputs)) inputs.push_back(input);
  }
  return {op,
          std::move(inputs),
          {{"program", program.encode()}, {"type", static_cast<std::int64_t>(type)}, {"shape", shape}}};
}

ValueId add_sizes(Rewrite& rewrite, const SymShape& sizes) {
  if (const std::optional<Shape> fixed = to_constants(sizes)) return rewrite.add_ints(*fixed);
  ShapeExpression made = shape_expression(rewrite.graph(), sizes, DType::kInt64, {std::ssize(sizes)});
  return rewrite.add(std::move(made.op), std::move(made.inputs), std::move(made.attributes));
}

std::int64_t introduce_shape_expressions(Graph& graph) {
  std::int64_t count = 0;
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (std::size_t position = order.size(); position-- > 0;) {
    const NodeId id = order[position];
    const Node& node = graph.node(id);
    if (node.is(kInternalDomain, kShapeExpression) && !is_dead(graph, node)) continue;
    for (int slot = 0; slot < std::ssize(node.outputs); ++slot) {
      const ValueId output = node.outputs[slot];
      const TensorInfo& info = graph.info(output);
      if (is_unread(graph, output) || !follows_from_input_shapes(info)) continue;
      ShapeExpression made = shape_expression(graph, info.symbolic, info.type, info.fixed_shape().value_or(Shape()));
      graph.set_output(id, slot, graph.add_value());
      graph.add_node(std::move(made.op), std::move(made.inputs), {output}, std::move(made.attributes), node.name);
      ++count;
    }
    if (is_dead(graph, node)) graph.remove_node(id);
  }
  return count;
}

}  // namespace tindra
