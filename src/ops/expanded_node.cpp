// The shape rule, the reference implementation and the count of operations that follow from an expansion.

#include "base/text.hpp"
#include "ops/evaluate.hpp"
#include "ops/expansion.hpp"

namespace tindra {
namespace {

// The expansion of one node in a graph of its own, which has what is known of the node's inputs.
class ExpandedNode {
 public:
  ExpandedNode(const Node& node, std::span<const TensorInfo* const> given) {
    ExpansionTarget target;
    std::vector<ValueId> inputs;
    for (const TensorInfo* info : given) {
      inputs.push_back(info != nullptr ? graph_.add_value() : ValueId::kNone);
      if (info == nullptr) continue;
      graph_.set_info(inputs.back(), *info);
      if (info->type == DType::kFloat64) target.real_type = DType::kFloat64;
    }
    for (const ValueId output : node.outputs)
      outputs_.push_back(output != ValueId::kNone ? graph_.add_value() : output);
    Expansion::replace(graph_, graph_.add_node(node.op, inputs, outputs_, node.attributes), target);
  }

  const TensorInfo& output(int i) const { return graph_.info(outputs_[i]); }

  // Gives each inner node's outputs what `step` returns for it.
  void walk(FunctionRef<std::vector<TensorInfo>(const Node&, std::span<const TensorInfo* const>)> step) {
    for (const NodeId id : graph_.nodes()) {
      const Node& inner = graph_.node(id);
      std::vector<TensorInfo> results = with_context([&] { return fmt::format("its {}", inner.op->name); },
                                                     [&] { return step(inner, input_infos(graph_, inner)); });
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (inner.outputs[i] != ValueId::kNone) graph_.set_info(inner.outputs[i], std::move(results[i]));
      }
    }
  }

 private:
  Graph graph_;
  std::vector<ValueId> outputs_;
};

void infer_by_expansion(InferContext& context) {
  ExpandedNode expanded(context.node(), context.inputs());
  expanded.walk([](const Node& inner, std::span<const TensorInfo* const> inputs) { return infer_node(inner, inputs); });
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, expanded.output(i));
}

Sym flops_by_expansion(const Node& node, std::span<const TensorInfo* const> given,
                       std::span<const TensorInfo> /*outputs*/) {
  Sym total = 0;
  ExpandedNode(node, given).walk([&](const Node& inner, std::span<const TensorInfo* const> inputs) {
    std::vector<TensorInfo> results = infer_node(inner, inputs);
    total = total + count_flops(inner, inputs, results);
    return results;
  });
  return total;
}

}  // namespace

void compute_by_expansion(ComputeContext& context) {
  std::vector<TensorInfo> infos(context.input_count());
  std::vector<const TensorInfo*> given(infos.size());
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.has_input(i)) given[i] = &(infos[i] = TensorInfo::of(context.input(i)));
  }
  ExpandedNode expanded(context.node(), given);
  expanded.walk([&](const Node& inner, std::span<const TensorInfo* const> inputs) {
    std::vector<Tensor> arguments;
    for (const TensorInfo* info : inputs) arguments.push_back(info != nullptr ? info->constant : Tensor());
    std::vector<TensorInfo> results;
    for (Tensor& result : evaluate_node(inner, arguments, {context.threads()}))
      results.push_back(result ? TensorInfo::of(std::move(result)) : TensorInfo());
    return results;
  });
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, expanded.output(i).constant);
}

bool is_defined_by_expansion(const OpDef& def) { return def.infer == infer_by_expansion; }

OpDef defined_by_expansion(OpDef def) {
  def.infer = infer_by_expansion;
  def.compute = compute_by_expansion;
  def.flops = flops_by_expansion;
  return def;
}

}  // namespace tindra
