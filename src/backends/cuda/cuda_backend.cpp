#include "backends/cuda/cuda_backend.hpp"

#include <algorithm>

#include "backends/cpu/fused_ops.hpp"
#include "backends/cuda/bind/binders.hpp"
#include "backends/cuda/lowering.hpp"

namespace tindra::cuda {
namespace {

const Operator* find_operator(const Node& node) {
  static const OperatorTable* const table = [] {
    auto* all = new OperatorTable;
    for (const auto add :
         {add_attention, add_convolutions, add_elementwise, add_matmul, add_movement, add_pools, add_row_operators})
      add(*all);
    return all;
  }();
  const auto entry = table->find(node.op->domain.empty() ? node.op->name : node.op->domain + "." + node.op->name);
  return entry != table->end() ? &entry->second : nullptr;
}

std::string common_refusal(const NodeBinding& binding, const Operator& op) {
  const Node& node = binding.node();
  if (node.attributes.has("arithmetic")) return "it multiplies integers";
  if (is_lowered_for_cpu(node) || cpu::has_packed_weights(node)) return std::string(kExcludedReason);
  for (const TensorInfo* info : {&binding.input_info(0), &binding.output_info(0)}) {
    if (!op.takes_any_type && info->type != DType::kFloat32) return fmt::format("it works on {}", name_of(info->type));
  }
  std::vector<const TensorInfo*> tensors(binding.input_infos().begin(), binding.input_infos().end());
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (node.output(i) == ValueId::kNone) continue;
    if (i != 0 && !node.is("Split")) return "more than its first output is used";
    tensors.push_back(&binding.output_info(i));
  }
  std::erase(tensors, nullptr);
  for (const TensorInfo* info : tensors) {
    if (elements_of(*info) > kMostElements) return "it has a tensor of 2^31 elements or more";
    // Exporters omit an input of Resize by giving an empty one.
    const bool may_be_empty =
        node.is("Concat") || (info != tensors.front() && node.op->domain.empty() && !node.is("Gather"));
    if (elements_of(*info) == 0 && !may_be_empty) return "it has an empty input";
  }
  return {};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int ordinal, Precision precision) : device_(ordinal, precision) {}

  std::string_view name() const override { return "cuda"; }
  Device* device() const override { return &device_; }

  void lower(Graph& graph, const LoweringContext& context) const override {
    lower_for_gpu(graph, context, [](const Node& node) { return find_operator(node) != nullptr; });
  }

  Claim claim(const NodeBinding& binding) const override {
    const Operator* op = find_operator(binding.node());
    if (op == nullptr) return {"the cuda back end has no kernel for it"};
    if (std::string refusal = common_refusal(binding, *op); !refusal.empty()) return {std::move(refusal)};
    return op->claim != nullptr ? op->claim(binding) : Claim{.flops = elements_of(binding.input_info(0))};
  }

  bool bind(NodeBinding& binding) const override { return find_operator(binding.node())->bind(binding, device_); }

 private:
  mutable CudaDevice device_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int ordinal, Precision precision) {
  return std::make_unique<CudaBackend>(ordinal, precision);
}

void require_gpu(int ordinal) { Gpu::require(ordinal); }

}  // namespace tindra::cuda
