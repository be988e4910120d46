// The tuned back end: arithmetic on the SIMD kernels, and data movement of any type.

#include <algorithm>
#include <array>

#include "backends/common/movement.hpp"
#include "backends/common/registry.hpp"
#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/operators.hpp"
#include "backends/cpu/specialize/narrow_weight_store.hpp"
#include "backends/cpu/specialize/stages.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "fused/rules/claims.hpp"

namespace tindra::cpu {
namespace {

constexpr std::string_view kWinogradRule = "winograd";

constexpr std::array kStages = {recurrent_rules, phase_rules, classical_rules};

const BinderTable& binders() {
  static const BinderTable* const table = [] {
    auto* all = new BinderTable;
    for (const auto add : {add_addressed_binders,
                           add_along_axis_binders,
                           add_attention_binders,
                           add_byte_binders,
                           add_byte_product_binders,
                           add_cached_attention_binders,
                           add_causal_conv_binders,
                           add_classical_binders,
                           add_col2im_binders,
                           add_conv_binders,
                           add_derived_reduction_binders,
                           add_elementwise_binders,
                           add_gather_binders,
                           add_grouped_attention_binders,
                           add_matmul_binders,
                           add_narrow_binders,
                           add_norm_binders,
                           add_phase_binders,
                           add_plain_product_binders,
                           add_pool_binders,
                           add_recurrence_binders,
                           add_reduce_binders,
                           add_resize_binders,
                           add_rotary_embedding_binders,
                           add_sampling_binders,
                           add_typed_elementwise_binders}) {
      add(*all);
    }
    for (const auto [op, bind] : movement_binders())
      (*all)[op] = [bind = bind](NodeBinding& binding, SharedByPlans& /*shared*/) { return bind(binding); };
    return all;
  }();
  return *table;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(bool uses_winograd) { shared_.uses_winograd = uses_winograd; }

  std::string_view name() const override { return "cpu"; }

  bool has_byte_kernels() const override { return true; }
  bool has_decoder_kernels() const override { return true; }

  void specialize(Graph& graph, const OwnNodes& own, const RewriteOptions& options) const override {
    const fused::ShapeValues shape_values(graph);
    const Condition is_own = [&](const Match& m) {
      return own.contains(m.matched_nodes().front().id) && !shape_values.contains(m.result());
    };
    RuleCounts counts;
    apply_rules(graph, rule_sets(kStages, is_own), options, counts);
    pack_byte_weights(graph, own, options.threads);
    keep_bytes(graph, own, options);
    pack_narrow_weights(graph, own, options, narrow_weights_);
    pack_weights(graph, own, options.threads);
    fold_weight_views(graph, own, options.threads);
    apply_rules(graph, RuleSet(prologue_rules()), options, counts);
  }

  bool bind(NodeBinding& binding) const override {
    const Binder* binder = binders().find(binding.node());
    return binder != nullptr && (*binder)(binding, shared_);
  }

 private:
  mutable SharedByPlans shared_;
  mutable NarrowWeightStore narrow_weights_;
};

std::unique_ptr<Backend> make_backend(const SessionOptions& options) {
  return std::make_unique<CpuBackend>(std::ranges::count(options.disabled_rules, kWinogradRule) == 0);
}

std::vector<std::string> rule_names() {
  std::vector<std::string> names = RuleSet(prologue_rules()).names();
  names.emplace_back(kWinogradRule);
  names.emplace_back(kHalveRule);
  names.emplace_back(kByteRule);
  for (const auto rules : kStages) {
    for (std::string& name : RuleSet(rules(nullptr)).names()) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace

BackendEntry entry() {
  return {.name = "cpu", .next = "reference", .make = make_backend, .rule_names = rule_names, .operators = operators};
}

}  // namespace tindra::cpu
