#include "ops/evaluate.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

void require_sane_shape(const SymShape& shape) {
  TINDRA_REQUIRE(shape.size() <= kMaxRank, kLimitExceeded, "an output has rank {}, above the limit of {}", shape.size(),
                 kMaxRank);
  for (const Sym size : shape) {
    TINDRA_REQUIRE(size.highest() >= 0, kRunFailed, "an output would have the shape {}", to_string(shape));
  }
}

struct ConstantInfos {
  explicit ConstantInfos(std::span<const Tensor> tensors) : infos(tensors.size()), pointers(tensors.size(), nullptr) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i]) pointers[i] = &(infos[i] = TensorInfo::of(tensors[i]));
    }
  }
  std::vector<TensorInfo> infos;
  std::vector<const TensorInfo*> pointers;
};

std::vector<TensorInfo> apply_shape_rule(const Node& node, std::span<const TensorInfo* const> inputs,
                                         bool always_runs) {
  std::vector<TensorInfo> outputs(node.outputs.size());
  const OpDef* def = node.op->def;
  if (def == nullptr) return outputs;
  const auto is_open = [](const TensorInfo* info) {
    return info != nullptr && (!info->shape || info->type == DType::kUnknown);
  };
  if (!def->has(kAcceptsUnknownRank) && std::ranges::any_of(inputs, is_open)) return outputs;
  InferContext context(node, inputs, outputs, always_runs);
  def->infer(context);
  for (const TensorInfo& output : outputs) {
    if (output.shape) require_sane_shape(*output.shape);
  }
  return outputs;
}

}  // namespace

std::vector<TensorInfo> infer_node(const Node& node, std::span<const TensorInfo* const> inputs) {
  return apply_shape_rule(node, inputs, false);
}

std::vector<const TensorInfo*> input_infos(const Graph& graph, const Node& node) {
  std::vector<const TensorInfo*> infos;
  infos.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) infos.push_back(input == ValueId::kNone ? nullptr : &graph.info(input));
  return infos;
}

void infer_in_graph(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const std::vector<const TensorInfo*> inputs = input_infos(graph, node);
  std::vector<TensorInfo> outputs =
      with_context([&] { return describe(graph, node, inputs); }, [&] { return apply_shape_rule(node, inputs, true); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] == ValueId::kNone) continue;
    if (std::optional<SymShape>& shape = outputs[i].shape) {
      for (Sym& size : *shape) {
        if (!size.is_known()) size = graph.symbols().data_dependent_dimension();
      }
    }
    graph.set_info(node.outputs[i], std::move(outputs[i]));
  }
}

void declare_inputs(Graph& graph, InputSymbolOptions options) {
  std::map<std::string, Sym> by_name;
  for (int i = 0; i < std::ssize(graph.inputs()); ++i) {
    const GraphPort& port = graph.inputs()[i];
    TensorInfo info;
    info.type = port.type.outermost();
    if (info.type == DType::kMap) info.map_values = port.type.element;
    if (port.type.has_shape && port.type.containers.empty()) {
      SymShape& shape = info.shape.emplace();
      for (const DeclaredType::Axis& axis : port.type.shape) {
        const auto position = static_cast<int>(shape.size());
        if (axis.size >= 0) {
          shape.emplace_back(axis.size);
          continue;
        }
        const std::string name = axis.name.empty() ? fmt::format("{}.{}", port.name, position) : axis.name;
        if (!options.equal_names_are_equal || !by_name.contains(name)) {
          by_name[name] = graph.symbols().input_dimension(name, {i, position});
        }
        shape.push_back(by_name[name]);
      }
    }
    graph.set_info(port.value, std::move(info));
  }
}

std::vector<Tensor> evaluate_node(const Node& node, std::span<const Tensor> inputs, const ComputeResources& resources) {
  const OpDef* def = node.op->def;
  TINDRA_REQUIRE(def != nullptr, kUnsupported, "the operator {} is not supported", printable(node.op->name));
  const std::vector<TensorInfo> inferred = infer_node(node, ConstantInfos(inputs).pointers);

  std::vector<Tensor> outputs(node.outputs.size());
  bool needs_compute = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] == ValueId::kNone) continue;
    needs_compute = needs_compute || !inferred[i].constant;
    outputs[i] = inferred[i].constant;
  }
  if (!needs_compute) return outputs;

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] == ValueId::kNone) continue;
    std::optional<Shape> shape = inferred[i].fixed_shape();
    if (shape && inferred[i].type != DType::kUnknown) {
      outputs[i] = i == 0 && def->has(kReshapes) ? inputs[0].reshaped(std::move(*shape))
                                                 : Tensor(inferred[i].type, std::move(*shape));
    } else {
      TINDRA_REQUIRE(def->has(kShapeFromData), kRunFailed, "output {} has no valid shape", i);
    }
  }
  // An empty tensor may have other axes of any size, over which no operator should have to loop.
  const bool all_empty = !def->has(kShapeFromData) &&
                         std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; });
  ComputeContext context(node, inputs, outputs, resources);
  if (def->compute != nullptr && !all_empty) def->compute(context);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    TINDRA_REQUIRE(node.outputs[i] == ValueId::kNone || outputs[i], kInvalidModel, "the operator has no output {}", i);
  }
  return outputs;
}

std::string describe(const Graph& graph, const Node& node, std::span<const TensorInfo* const> inputs) {
  if (node.input_count() == 0) return describe(graph, node);
  const auto show = [](const TensorInfo* info) { return info != nullptr ? to_string(*info) : "none"; };
  return fmt::format("{} on {}", describe(graph, node), join(inputs.first(node.input_count()), ", ", show));
}

std::string describe(const Graph& graph, const Node& node, std::span<const Tensor> inputs) {
  return describe(graph, node, ConstantInfos(inputs).pointers);
}

Sym count_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  const OpDef* def = node.op->def;
  if (def == nullptr || outputs.empty() || (def->flops == nullptr && !def->has(kElementwise))) return 0;
  const std::optional<SymShape>& shape = outputs[0].shape;
  const auto lacks_rank = [](const TensorInfo* info) { return info != nullptr && !info->shape; };
  if (!shape || std::ranges::any_of(inputs, lacks_rank)) return Sym::unknown();
  return def->flops != nullptr ? def->flops(node, inputs, outputs) : product(*shape);
}

}  // namespace tindra
