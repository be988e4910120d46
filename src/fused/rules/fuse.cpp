#include "fused/rules/fuse.hpp"

#include <array>

#include "fused/rules/claims.hpp"
#include "ops/evaluate.hpp"

namespace tindra::fused {

// Each is in a file of this folder.
std::set<ValueId> widen_float16(Graph& graph, const FusionOptions& options);
std::vector<Rule> quantized_operator_rules(const Claims& claims);
std::vector<Rule> byte_movement_rules(const Claims& claims);
std::vector<Rule> integer_product_rules(const Claims& claims);
std::vector<Rule> dequantization_rules(const Claims& claims);
std::vector<Rule> einsum_rules(const Claims& claims);
std::vector<Rule> attention_rules(const Claims& claims);
std::vector<Rule> attention_operator_rules(const Claims& claims);
std::vector<Rule> reshaped_norm_rules(const Claims& claims);
std::vector<Rule> norm_rules(const Claims& claims);
std::vector<Rule> roll_rules(const Claims& claims);
std::vector<Rule> rotary_rules(const Claims& claims);
std::vector<Rule> product_rules(const Claims& claims);
std::vector<Rule> cache_rules(const Claims& claims);
std::vector<Rule> block_weight_rules(const Claims& claims);
std::vector<Rule> leftover_weight_rules(const Claims& claims);
std::vector<Rule> epilogue_rules(const Claims& claims);
void chain_elementwise(Graph& graph, const Claims& claims, bool merge);

namespace {

constexpr std::string_view kWidenRule = "widen-float16";
constexpr std::string_view kChainRule = "fuse-elementwise";

// Whole patterns come first, before their parts are taken for something smaller.
constexpr std::array kStages = {quantized_operator_rules,
                                byte_movement_rules,
                                integer_product_rules,
                                dequantization_rules,
                                einsum_rules,
                                attention_rules,
                                attention_operator_rules,
                                cache_rules,
                                reshaped_norm_rules,
                                norm_rules,
                                roll_rules,
                                rotary_rules,
                                product_rules,
                                block_weight_rules,
                                leftover_weight_rules,
                                epilogue_rules};

// Rules match a node by its first output, which an RNN, GRU or LSTM may omit.
void name_first_outputs(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    const bool is_recurrent = node.is("RNN") || node.is("GRU") || node.is("LSTM");
    if (!is_recurrent || node.outputs.empty() || node.output() != ValueId::kNone) continue;
    graph.set_output(id, 0, graph.add_value());
    infer_in_graph(graph, id);
  }
}

}  // namespace

void fuse(Graph& graph, const FusionOptions& options) {
  name_first_outputs(graph);
  std::set<ValueId> widened = options.rewrite.allows(kWidenRule) ? widen_float16(graph, options) : std::set<ValueId>();
  const Claims claims(graph, options, std::move(widened));
  RuleCounts counts;
  apply_rules(graph, rule_sets(kStages, claims), options.rewrite, counts);
  chain_elementwise(graph, claims, options.rewrite.allows(kChainRule));
}

std::vector<std::string> fusion_rule_names() {
  const FusionOptions options;
  const Claims claims(Graph(), options);
  std::vector<std::string> names = {std::string(kChainRule), std::string(kWidenRule)};
  for (const auto rules : kStages) {
    for (std::string& name : RuleSet(rules(claims)).names()) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace tindra::fused
