#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/thread_pool.hpp"
#include "passes/pattern.hpp"

// The driver that applies rules until none fires. A rule looks like this:
//
//   Rule silu_rule() {
//     using namespace pattern;
//     return {"fuse-silu", any("x") * sigmoid(any("x")),
//             [](const Match& m) { return m.info("x").type == DType::kFloat32; },
//             [](Rewrite& r) { r.replace_root(r.add("Swish", {r["x"]})); }};
//   }
//
// The driver refuses a rewrite that would change a value's type or shape, or remove a value that is a graph output or
// is read from outside the match, by a node or a subgraph. Each rule must leave the graph simpler, or they never end.

namespace tindra {

// How often each rule fired, by name.
using RuleCounts = std::map<std::string, std::int64_t, std::less<>>;

enum class Target : std::uint8_t {
  kPortable,  // Standard ONNX in the model's own opset.
  kRuntime,   // For Tindra alone: operators of any opset, and internal ones.
};

struct RewriteOptions {
  int opset = 0;  // The model's, for ONNX's own domain.
  Target target = Target::kRuntime;
  std::span<const std::string> disabled_rules;
  Threads threads;

  bool allows(std::string_view rule) const;
};

// What a rule's condition sees.
class Match : public Captures {
 public:
  Match(const Graph& graph, const RewriteOptions& options) : Captures(graph), options_(options) {}

  const RewriteOptions& options() const { return options_; }
  const Node& root() const { return graph().node(matched_nodes().front().id); }
  ValueId result() const { return root().output(); }

  // Whether Rewrite::add() can make this operator of ONNX's.
  bool can_add(std::string_view op) const;

  // The node that alone reads `value`, and only once, provided that it has passed its shape rule and `value` is no
  // graph output. Otherwise kNone.
  NodeId sole_reader(ValueId value) const;

 private:
  const RewriteOptions& options_;
};

// What a rule's replacement works with. Nothing takes effect until it returns and the driver agrees; a replacement that
// replaces no value has declined.
class Rewrite : public Match {
 public:
  Rewrite(Graph& graph, const RewriteOptions& options) : Match(graph, options), editable_(graph) {}

  // Each adds a node and infers it. By name it is ONNX's operator in the model's opset, or under kRuntime, if that
  // lacks it, in the newest.
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId add(std::shared_ptr<const OpType> op, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> add_with_outputs(int count, std::shared_ptr<const OpType> op, std::vector<ValueId> inputs,
                                        Attributes attributes = {});

  ValueId add_constant(Tensor tensor, ValueId named_after = ValueId::kNone);
  ValueId add_ints(const Ints& values);

  // Takes in a node that the pattern did not match, up- or downstream. Like those that it did, it is removed, so each
  // of its outputs must be replaced or be read only within the match.
  void claim(NodeId id) { claimed_.push_back(id); }

  // `from` is an output of a matched or claimed node. `to` must not depend on any reader of it outside the match.
  void replace(ValueId from, ValueId to) { replacements_.emplace_back(from, to); }
  void replace_root(ValueId to) { replace(result(), to); }

 private:
  friend class Rewriter;
  Graph& editable_;
  std::vector<NodeId> claimed_;
  std::vector<std::pair<ValueId, ValueId>> replacements_;
};

struct Rule {
  std::string_view name;                        // Several rules may share one.
  Pattern pattern;                              // Its root is an operator, or a choice of them.
  std::function<bool(const Match&)> condition;  // May be null.
  std::function<void(Rewrite&)> replacement;
};

// Rules, indexed by root operator. At one node they are tried in the order given.
class RuleSet {
 public:
  explicit RuleSet(std::vector<Rule> rules);

  const std::vector<Rule>& rules() const { return rules_; }
  std::span<const std::size_t> rooted_at(std::string_view op) const;  // Indices into rules().
  std::vector<std::string> names() const;

 private:
  std::vector<Rule> rules_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> by_root_;
};

// A set of what each of these functions makes of `context`.
template <class Makers, class Context>
std::vector<RuleSet> rule_sets(const Makers& makers, const Context& context) {
  std::vector<RuleSet> sets;
  sets.reserve(makers.size());
  for (const auto make : makers) sets.emplace_back(make(context));
  return sets;
}

// Visits the nodes in running order, and after each rewrite its neighbours again. The graph must be inferred and have
// no dead code, and stays so. Subgraphs are not entered. Adds to `counts`, and returns how many rewrites it made.
std::int64_t apply_rules(Graph& graph, const RuleSet& rules, const RewriteOptions& options, RuleCounts& counts);

// The same for one set after another.
std::int64_t apply_rules(Graph& graph, std::span<const RuleSet> stages, const RewriteOptions& options,
                         RuleCounts& counts);

// Throws kInvalidArgument, listing the known names, if `names` has another.
void require_known_rules(std::span<const std::string> names, std::vector<std::string> known);

}  // namespace tindra
