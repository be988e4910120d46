#include "passes/rewriter.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "base/error.hpp"
#include "passes/edits.hpp"

namespace tindra {
namespace {

// A graph's nodes in running order, with their operators. Most sets of rules concern few nodes or none, and this finds
// those without another walk over the graph.
class NodesByOperator {
 public:
  explicit NodesByOperator(const Graph& graph) : order_(graph.sorted_nodes()) {
    kinds_.reserve(order_.size());
    std::unordered_map<std::string_view, std::uint32_t> numbers;
    for (const NodeId id : order_) {
      const std::shared_ptr<const OpType>& op = graph.node(id).op;
      const auto [number, is_new] = numbers.try_emplace(op->name, static_cast<std::uint32_t>(operators_.size()));
      if (is_new) operators_.push_back(op);
      kinds_.push_back(number->second);
    }
  }

  std::vector<NodeId> roots_of(const RuleSet& rules) const {
    std::vector<bool> has_rules(operators_.size());
    for (std::size_t i = 0; i < operators_.size(); ++i) has_rules[i] = !rules.rooted_at(operators_[i]->name).empty();
    std::vector<NodeId> roots;
    for (std::size_t i = 0; i < order_.size(); ++i) {
      if (has_rules[kinds_[i]]) roots.push_back(order_[i]);
    }
    return roots;
  }

 private:
  std::vector<NodeId> order_;
  std::vector<std::uint32_t> kinds_;  // For each of those, an index into operators_.
  std::vector<std::shared_ptr<const OpType>> operators_;
};

}  // namespace

class Rewriter {
 public:
  Rewriter(Graph& graph, const RuleSet& rules, const RewriteOptions& options)
      : graph_(graph), rules_(rules), rewrite_(graph, options) {
    for (const Rule& rule : rules.rules()) enabled_.push_back(options.allows(rule.name));
  }

  std::int64_t run(std::span<const NodeId> roots, RuleCounts& counts) {
    std::int64_t total = 0;
    for (const NodeId id : roots) enqueue(id);
    while (!queue_.empty()) {
      const NodeId id = queue_.front();
      queue_.pop_front();
      is_queued_[index_of(id)] = false;
      if (const Rule* fired = graph_.is_live(id) ? visit(id) : nullptr) {
        ++counts[std::string(fired->name)];
        ++total;
      }
    }
    return total;
  }

 private:
  // A value that loses a reader may now be private to a match, but not if it still has more than any pattern reads.
  static constexpr std::size_t kMostReadersInAMatch = 4;

  const Rule* visit(NodeId id) {
    const Node& node = graph_.node(id);
    for (const std::size_t index : rules_.rooted_at(node.op->name)) {
      const Rule& rule = rules_.rules()[index];
      if (!enabled_[index] || !rule.pattern.match(node.output(), rewrite_, [&] { return propose(rule); })) continue;
      commit();
      return &rule;
    }
    return nullptr;
  }

  // Lets the rule build its replacement beside the matched nodes, and takes it away again unless it is acceptable.
  bool propose(const Rule& rule) {
    rewrite_.claimed_.clear();
    rewrite_.replacements_.clear();
    first_new_node_ = graph_.node_id_limit();
    first_new_value_ = graph_.value_id_limit();
    collect_members();
    if (!std::all_of(doomed_.begin(), doomed_.end(), [&](NodeId id) { return id == root_ || is_enclosed(id); })) {
      return false;
    }
    try {
      if (rule.condition && !rule.condition(rewrite_)) return false;
      rule.replacement(rewrite_);
    } catch (Error& error) {
      roll_back();
      error.add_context(fmt::format("rule '{}' at {}", rule.name, describe(graph_, rewrite_.root())));
      throw;
    }
    if (is_acceptable()) return true;
    roll_back();
    return false;
  }

  void collect_members() {
    root_ = rewrite_.matched_nodes().front().id;
    doomed_ = rewrite_.claimed_;
    members_ = rewrite_.claimed_;
    for (const Captures::MatchedNode& matched : rewrite_.matched_nodes()) {
      members_.push_back(matched.id);
      if (!matched.is_shared || matched.id == root_) doomed_.push_back(matched.id);
    }
    for (std::vector<NodeId>* ids : {&doomed_, &members_}) {
      std::ranges::sort(*ids);
      ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    }
  }

  bool is_doomed(NodeId id) const { return std::ranges::binary_search(doomed_, id); }

  // Whether each of the node's outputs is replaced or goes unmissed.
  bool is_enclosed(NodeId id) const {
    return std::ranges::all_of(graph_.node(id).outputs, [&](ValueId output) {
      if (output == ValueId::kNone) return true;
      const Value& value = graph_.value(output);
      if (!value.is_output() && std::ranges::all_of(value.uses, [&](Use use) { return is_doomed(use.node); })) {
        return true;
      }
      return std::ranges::any_of(rewrite_.replacements_, [&](const auto& pair) { return pair.first == output; });
    });
  }

  bool can_stand_for(ValueId from, ValueId to) const {
    const TensorInfo& before = graph_.info(from);
    const TensorInfo& after = graph_.info(to);
    if (to == ValueId::kNone || is_doomed(graph_.value(to).producer) || before.type != after.type) return false;
    if (!before.shape || !after.shape) return !before.shape;
    return std::ranges::equal(*before.shape, *after.shape, [](Sym a, Sym b) { return a == b || !differ(a, b); });
  }

  bool is_acceptable() {
    if (rewrite_.replacements_.empty()) return false;
    collect_members();
    for (const auto& [from, to] : rewrite_.replacements_) {
      if (!is_doomed(graph_.value(from).producer) || !can_stand_for(from, to)) return false;
      // A new node that read the old value would end up reading its own output.
      const UseList& uses = graph_.value(from).uses;
      if (!uses.empty() && is_new(uses.back().node)) return false;
    }
    // Nodes that are bound for different back ends must stay apart.
    const bool is_excluded = graph_.node(root_).is_excluded;
    return std::ranges::all_of(
        doomed_, [&](NodeId id) { return graph_.node(id).is_excluded == is_excluded && is_enclosed(id); });
  }

  bool is_new(NodeId id) const { return id != NodeId::kNone && index_of(id) >= first_new_node_; }

  void roll_back() {
    for (std::size_t i = graph_.node_id_limit(); i-- > first_new_node_;) graph_.remove_node(static_cast<NodeId>(i));
    for (std::size_t i = first_new_value_; i < graph_.value_id_limit(); ++i)
      graph_.set_info(static_cast<ValueId>(i), {});
  }

  void commit() {
    const NodeId heir = graph_.value(rewrite_.replacements_.front().second).producer;
    if (is_new(heir)) name_after_forebear(graph_.node(heir));
    for (const NodeId id : doomed_) remove(id, heir);
    for (std::size_t i = 0; i < rewrite_.replacements_.size(); ++i) redirect(i);
    for (std::size_t i = first_new_value_; i < graph_.value_id_limit(); ++i)
      loosened_.push_back(static_cast<ValueId>(i));
    remove_what_died(heir);
    // New nodes go first, so that the nodes downstream see them in their final form.
    for (std::size_t i = graph_.node_id_limit(); i-- > first_new_node_;) enqueue(static_cast<NodeId>(i), true);
  }

  // A Conv that took in a batch norm is still known by the Conv's name.
  void name_after_forebear(Node& heir) const {
    for (const NodeId id : doomed_) {
      if (graph_.node(id).op->name != heir.op->name) continue;
      heir.name = label_of(graph_, graph_.node(id));
      return;
    }
  }

  void remove(NodeId id, NodeId heir) {
    Node& node = graph_.node(id);
    const bool is_inherited = heir != NodeId::kNone && graph_.is_live(heir) && heir != id;
    if (is_inherited && std::ranges::binary_search(members_, id)) absorb(graph_, graph_.node(heir), node);
    loosened_.insert(loosened_.end(), node.inputs.begin(), node.inputs.end());
    graph_.remove_node(id);
  }

  void redirect(std::size_t replacement) {
    const auto [from, to] = rewrite_.replacements_[replacement];
    for (const Use use : graph_.value(from).uses) enqueue(use.node);
    const NodeId producer = graph_.value(to).producer;
    if (!is_new(producer) || index_of(to) < first_new_value_) {
      graph_.replace_uses(from, to);
      loosened_.push_back(to);
      return;
    }
    // The new node takes over the old value, which so keeps its id, its name and the symbols in its shape.
    const ValueList& outputs = graph_.node(producer).outputs;
    graph_.set_output(producer, static_cast<int>(std::ranges::find(outputs, to) - outputs.begin()), from);
    graph_.replace_uses(to, from);
    for (auto& later : rewrite_.replacements_) {
      if (later.second == to) later.second = from;
    }
  }

  void remove_what_died(NodeId heir) {
    while (!loosened_.empty()) {
      const ValueId id = loosened_.back();
      loosened_.pop_back();
      if (id == ValueId::kNone) continue;
      const Value& value = graph_.value(id);
      if (value.producer == NodeId::kNone) {
        release_if_unread(graph_, id);
      } else if (is_unread(graph_, id) && is_dead(graph_, graph_.node(value.producer))) {
        remove(value.producer, heir);
      } else if (value.uses.size() <= kMostReadersInAMatch) {
        if (!is_new(value.producer)) enqueue(value.producer);
        for (const Use use : value.uses) {
          if (!is_new(use.node)) enqueue(use.node);
        }
      }
    }
  }

  void enqueue(NodeId id, bool first = false) {
    if (index_of(id) >= is_queued_.size()) is_queued_.resize(graph_.node_id_limit());
    if (is_queued_[index_of(id)]) return;
    is_queued_[index_of(id)] = true;
    queue_.insert(first ? queue_.begin() : queue_.end(), id);
  }

  Graph& graph_;
  const RuleSet& rules_;
  std::vector<bool> enabled_;
  std::deque<NodeId> queue_;
  std::vector<bool> is_queued_;

  // The rewrite in progress.
  Rewrite rewrite_;
  NodeId root_ = NodeId::kNone;
  std::vector<NodeId> members_;  // Matched or claimed, sorted.
  std::vector<NodeId> doomed_;   // Those of them that must go, sorted.
  std::size_t first_new_node_ = 0;
  std::size_t first_new_value_ = 0;
  std::vector<ValueId> loosened_;  // Values whose readers changed.
};

std::int64_t apply_rules(Graph& graph, const RuleSet& rules, const RewriteOptions& options, RuleCounts& counts) {
  return apply_rules(graph, std::span(&rules, 1), options, counts);
}

std::int64_t apply_rules(Graph& graph, std::span<const RuleSet> stages, const RewriteOptions& options,
                         RuleCounts& counts) {
  std::int64_t total = 0;
  std::optional<NodesByOperator> nodes;
  for (const RuleSet& rules : stages) {
    if (!nodes) nodes.emplace(graph);
    const std::vector<NodeId> roots = nodes->roots_of(rules);
    const std::int64_t rewrites = roots.empty() ? 0 : Rewriter(graph, rules, options).run(roots, counts);
    if (rewrites > 0) nodes.reset();
    total += rewrites;
  }
  return total;
}

}  // namespace tindra
