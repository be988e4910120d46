#include "passes/simplify.hpp"

#include "ops/evaluate.hpp"
#include "passes/phases.hpp"
#include "passes/rules/rules.hpp"
#include "passes/shape_expression.hpp"
#include "passes/sweep.hpp"

namespace tindra {
namespace {

constexpr std::string_view kShapeExpressionRule = "shape-expressions";

// Before this opset, broadcasting and Reshape's target were matters of attributes, which the rules do not write.
constexpr int kOldestRewrittenOpset = 7;

// Rules can make nodes equal, and merging those can let more rules fire. Real models settle in two rounds.
constexpr int kMostRounds = 4;

// What is left of a large export lies scattered among the gaps, which every later pass and table would pay for.
constexpr std::size_t kGapsWorthClosing = 1000;

const RuleSet& portable_rules() {
  static const RuleSet rules = [] {
    std::vector<Rule> all;
    for (const auto family : {no_op_rules, shape_rules, movement_rules, activation_rules, normalization_rules,
                              padding_rules, pooling_rules, matmul_rules, affine_rules}) {
      for (Rule& rule : family()) all.push_back(std::move(rule));
    }
    return RuleSet(std::move(all));
  }();
  return rules;
}

class Simplifier {
 public:
  Simplifier(const Graph& graph, const RewriteOptions& options, Expanding expanding)
      : options_(options), expanding_(expanding), folder_(graph, options) {}

  void simplify(Graph& graph, SweepMode mode) {
    const auto simplify_subgraph = [&](Graph& body) { simplify(body, SweepMode::kInferSubgraph); };
    const SweepContext context{options_, folder_, counts_, simplify_subgraph, expanding_};
    sweep(graph, mode, context);
    if (graph.node_id_limit() > 2 * graph.node_count() + kGapsWorthClosing) graph.compact();
    if (mode == SweepMode::kInfer && options_.target == Target::kRuntime && options_.allows(kShapeExpressionRule)) {
      if (const std::int64_t count = introduce_shape_expressions(graph)) counts_.emplace(kShapeExpressionRule, count);
    }
    for (int round = 0; round < kMostRounds; ++round) {
      const bool rewrote =
          options_.opset >= kOldestRewrittenOpset && apply_rules(graph, portable_rules(), options_, counts_) > 0;
      // A weight that had several readers in the first sweep may have just one now, and so be worth folding.
      if ((!rewrote && round > 0) || !sweep(graph, SweepMode::kTidy, context)) break;
    }
  }

  RuleCounts take_counts() { return std::move(counts_); }

 private:
  const RewriteOptions& options_;
  Expanding expanding_;
  ConstantFolder folder_;
  RuleCounts counts_;
};

}  // namespace

RuleCounts simplify(Model& model, const SimplifyOptions& options) {
  const auto own_opset = model.metadata.opsets.find("");
  const RewriteOptions rewrite_options{own_opset != model.metadata.opsets.end() ? own_opset->second : 0, options.target,
                                       options.disabled_rules, options.threads};
  restore_phases_of_spectra(model.graph);
  declare_inputs(model.graph);
  Simplifier simplifier(model.graph, rewrite_options,
                        options.target == Target::kRuntime ? Expanding::kEverything : options.expanding);
  simplifier.simplify(model.graph, SweepMode::kInfer);
  return simplifier.take_counts();
}

std::vector<std::string> simplify_rule_names(Target target) {
  std::vector<std::string> names = portable_rules().names();
  names.insert(names.begin(), kSweepStepNames.begin(), kSweepStepNames.end());
  if (target == Target::kRuntime) names.emplace_back(kShapeExpressionRule);
  return names;
}

}  // namespace tindra
