#include "backends/cuda/lowering.hpp"

#include <algorithm>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "passes/edits.hpp"
#include "passes/operands.hpp"

namespace tindra::cuda {
namespace {

constexpr std::string_view kForCpu = "for_cpu";

struct FewerRules {
  FewerRules(const RewriteOptions& rewrite, std::initializer_list<std::string_view> more)
      : disabled(rewrite.disabled_rules.begin(), rewrite.disabled_rules.end()), options(rewrite) {
    disabled.insert(disabled.end(), more.begin(), more.end());
    options.disabled_rules = disabled;
  }

  std::vector<std::string> disabled;
  RewriteOptions options;
};

// The other nodes go under another domain meanwhile, where no rule matches them.
void lower_for_cpu(Graph& graph, const RewriteOptions& rewrite, FunctionRef<bool(const Node&)> is_for_cpu) {
  std::vector<std::pair<NodeId, std::shared_ptr<const OpType>>> hidden;
  for (const NodeId id : graph.nodes()) {
    Node& node = graph.node(id);
    if (is_for_cpu(node)) continue;
    hidden.emplace_back(id, node.op);
    node.op = std::make_shared<const OpType>(OpType{"tindra.hidden", node.op->name, node.op->opset, node.op->def});
  }
  const std::size_t first_new = graph.node_id_limit();
  const FewerRules rules(rewrite, {cpu::kWidenRule});
  cpu::fuse(graph, {.rewrite = rules.options});
  cpu::pack_weights(graph, rewrite.threads);
  for (auto& [id, op] : hidden) {
    if (graph.is_live(id)) graph.node(id).op = std::move(op);
  }
  for (const NodeId id : graph.nodes()) {
    Node& node = graph.node(id);
    if (index_of(id) >= first_new && node.op->domain == cpu::kDomain) node.attributes.set(kForCpu, std::int64_t{1});
  }
}

// Gemm leaves these, and bind would compute them again for every plan.
void fold_transposed_weights(Graph& graph, const Threads& threads) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    if (!node.is("Transpose") || graph.constant(node.input(0)).type() != DType::kFloat32) continue;
    const ValueId weights = node.input(0);
    const ValueId result = node.output();
    const Ints permutation = permutation_of(graph, node);
    Tensor transposed = nested_in(graph.constant(weights), AxisOrder(permutation.begin(), permutation.end()), threads);
    graph.remove_node(id);
    graph.set_info(result, TensorInfo::of(std::move(transposed)));
    release_if_unread(graph, weights);
  }
}

}  // namespace

bool is_lowered_for_cpu(const Node& node) { return node.attributes.has(kForCpu); }

void lower_for_gpu(Graph& graph, const LoweringContext& context, FunctionRef<bool(const Node&)> has_kernel) {
  if (context.rewrite.allows(cpu::kWidenRule)) cpu::widen_float16(graph, {}, context.rewrite.threads);
  // These three work round what the CPU's kernels lack, or use what only they have.
  const FewerRules rules(context.rewrite, {"integer-products", "sub-pixel-conv", "widen-conv", cpu::kWidenRule});
  cpu::fuse(graph, {rules.options, context.excluded_ops});
  const cpu::Claims claims(graph, context.excluded_ops);
  lower_for_cpu(graph, context.rewrite,
                [&](const Node& node) { return claims.is_excluded(node) || !has_kernel(node); });
  fold_transposed_weights(graph, context.rewrite.threads);
}

}  // namespace tindra::cuda
