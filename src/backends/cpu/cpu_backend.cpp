#include "backends/cpu/cpu_backend.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"

namespace tindra::cpu {
namespace {

constexpr std::string_view kWinogradRule = "winograd";

// Whole patterns come first, before their parts are taken for something smaller.
constexpr std::array kStages = {quantized_operator_rules,
                                integer_product_rules,
                                dequantization_rules,
                                einsum_rules,
                                attention_rules,
                                reshaped_norm_rules,
                                group_norm_rules,
                                recurrent_rules,
                                roll_rules,
                                phase_rules,
                                product_rules,
                                epilogue_rules};

const BinderTable& binders() {
  static const BinderTable* const table = [] {
    auto* all = new BinderTable;
    for (const auto add :
         {add_along_axis_binders, add_attention_binders, add_col2im_binders, add_conv_binders, add_elementwise_binders,
          add_gather_binders, add_matmul_binders, add_norm_binders, add_pad_binders, add_phase_binders,
          add_pool_binders, add_quantization_binders, add_recurrence_binders, add_reduce_binders, add_resize_binders,
          add_sampling_binders, add_standard_attention_binders, add_view_binders}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(bool uses_winograd) { shared_.uses_winograd = uses_winograd; }

  std::string_view name() const override { return "cpu"; }

  void lower(Graph& graph, const LoweringContext& context) const override {
    fuse(graph, context);
    RuleCounts counts;
    apply_rules(graph, RuleSet(prologue_rules()), context.rewrite, counts);
    pack_weights(graph, context.rewrite.threads);
  }

  bool bind(NodeBinding& binding) const override {
    const OpType& op = *binding.node().op;
    const auto entry = binders().find(op.domain.empty() ? op.name : op.domain + "." + op.name);
    return entry != binders().end() && entry->second(binding, shared_);
  }

 private:
  mutable SharedByPlans shared_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::span<const std::string> disabled_rules) {
  return std::make_unique<CpuBackend>(std::ranges::count(disabled_rules, kWinogradRule) == 0);
}

void fuse(Graph& graph, const LoweringContext& context) {
  give_recurrent_nodes_first_outputs(graph);
  if (context.rewrite.allows(kWidenRule)) widen_float16(graph, context.excluded_ops, context.rewrite.threads);
  const Claims claims(graph, context.excluded_ops);
  RuleCounts counts;
  for (const auto rules : kStages) apply_rules(graph, RuleSet(rules(claims)), context.rewrite, counts);
  chain_elementwise(graph, claims, context.rewrite.allows(kChainRule));
}

std::vector<std::string> rule_names() {
  const Graph empty;
  const Claims claims(empty, {});
  std::vector<std::string> names = {std::string(kChainRule), std::string(kWidenRule), std::string(kWinogradRule)};
  for (const auto rules : kStages) {
    for (std::string& name : RuleSet(rules(claims)).names()) names.push_back(std::move(name));
  }
  names.emplace_back(prologue_rules().front().name);
  return names;
}

}  // namespace tindra::cpu
