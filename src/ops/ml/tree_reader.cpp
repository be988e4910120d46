// From the attributes of the three operators to a TreeEnsemble.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/text.hpp"
#include "ops/ml/tree_ensemble.hpp"
#include "ops/nn/expect.hpp"
#include "tensor/convert.hpp"

namespace tindra {
namespace {

using Branch = TreeEnsemble::Branch;
using Split = TreeEnsemble::Split;
using Test = TreeEnsemble::Test;

constexpr std::int64_t kMostTreeItems = std::int64_t{1} << 30U;

std::int32_t checked_place(std::string_view name, std::int64_t value, std::int64_t count = kMostTreeItems) {
  TINDRA_REQUIRE(value >= 0 && value < count, kInvalidModel, "'{}' has {}, which must be from 0 to {}", name, value,
                 count - 1);
  return static_cast<std::int32_t>(value);
}

std::span<const std::int64_t> parallel_ints(const Attributes& attributes, std::string_view name, std::size_t size) {
  const std::span<const std::int64_t> list = ints_or_none(attributes, name);
  require_list_size(name, std::ssize(list), static_cast<std::int64_t>(size));
  return list;
}

// A list of floats, or the tensor that may stand for it.
Doubles real_list(const Attributes& attributes, const std::string& name) {
  for (const std::string& spelling : {name, name + "_as_tensor"}) {
    if (const auto* tensor = std::get_if<Tensor>(attributes.find(spelling))) return to_doubles(*tensor);
  }
  const std::span<const float> list = floats_or_none(attributes, name);
  return {list.begin(), list.end()};
}

// What both encodings say of each node's test.
class NodeTests {
 public:
  NodeTests(const Attributes& attributes, const std::string& thresholds, std::size_t count)
      : features_(parallel_ints(attributes, "nodes_featureids", count)),
        nan_is_true_(ints_or_none(attributes, "nodes_missing_value_tracks_true")),
        thresholds_(real_list(attributes, thresholds)) {
    require_list_size(thresholds, std::ssize(thresholds_), std::ssize(features_));
    TINDRA_REQUIRE(std::ssize(features_) < kMostTreeItems, kLimitExceeded, "it has too many nodes");
  }

  Split split(std::size_t i, Test test, Branch if_true, Branch if_false) const {
    const bool is_true_of_nan = test == Test::kUnequal || (i < nan_is_true_.size() && nan_is_true_[i] != 0);
    return {thresholds_[i], checked_place("nodes_featureids", features_[i]), if_true, if_false, 0, test,
            is_true_of_nan};
  }

 private:
  std::span<const std::int64_t> features_;
  std::span<const std::int64_t> nan_is_true_;
  Doubles thresholds_;
};

void add_set(TreeEnsemble& trees, Split& split, Doubles members) {
  std::erase_if(members, [](double member) { return std::isnan(member); });
  std::sort(members.begin(), members.end());
  split.test = Test::kMember;
  split.set = static_cast<std::int32_t>(trees.sets.size());
  trees.sets.push_back(std::move(members));
}

// Takes splits that lead to one another by their places in `listed`, and puts those that can be reached in order.
class SplitOrder {
 public:
  SplitOrder(TreeEnsemble& trees, std::vector<Split> listed)
      : trees_(trees), listed_(std::move(listed)), parents_(listed_.size()), numbers_(listed_.size(), kUnseen) {
    for (const Branch root : trees.roots) count_parent(root);
    for (const Split& split : listed_) {
      count_parent(split.if_true);
      count_parent(split.if_false);
    }
    trees.splits.reserve(listed_.size());
  }

  // Without recursion, as a tree may be as deep as it has nodes.
  Branch place(Branch root) {
    enter(root);
    while (!path_.empty()) {
      Split& split = listed_[path_.back()];
      if (enter(split.if_true) || enter(split.if_false)) continue;
      split.if_true = number_of(split.if_true);
      split.if_false = number_of(split.if_false);
      trees_.features = std::max<std::int64_t>(trees_.features, split.feature + 1);
      numbers_[path_.back()] = static_cast<Branch>(trees_.splits.size());
      trees_.splits.push_back(split);
      path_.pop_back();
    }
    return number_of(root);
  }

 private:
  static constexpr Branch kUnseen = -1;
  static constexpr Branch kOnPath = -2;

  Branch number_of(Branch branch) const { return branch < 0 ? branch : numbers_[branch]; }

  void count_parent(Branch branch) {
    if (branch >= 0) ++parents_[branch];
  }

  bool enter(Branch branch) {
    if (branch < 0 || numbers_[branch] >= 0) return false;
    TINDRA_REQUIRE(numbers_[branch] == kUnseen, kInvalidModel, "a branch of a tree leads back to where it came from");
    numbers_[branch] = kOnPath;
    path_.push_back(branch);
    merge_categories(listed_[branch]);
    return true;
  }

  // The older operators have no sets, so exporters write a chain that tests for each category in turn.
  void merge_categories(Split& first) {
    if (first.test != Test::kEqual) return;
    Doubles members = {first.threshold};
    while (first.if_false >= 0 && parents_[first.if_false] == 1) {
      const Split& next = listed_[first.if_false];
      if (next.test != Test::kEqual || next.feature != first.feature || next.if_true != first.if_true) break;
      members.push_back(next.threshold);
      first.is_true_of_nan = first.is_true_of_nan || next.is_true_of_nan;
      first.if_false = next.if_false;
    }
    add_set(trees_, first, std::move(members));
  }

  TreeEnsemble& trees_;
  std::vector<Split> listed_;
  std::vector<std::uint32_t> parents_;
  std::vector<Branch> numbers_;
  std::vector<Branch> path_;
};

void order_splits(TreeEnsemble& trees, std::vector<Split> listed) {
  TINDRA_REQUIRE(!trees.roots.empty(), kInvalidModel, "it has no trees");
  SplitOrder order(trees, std::move(listed));
  for (Branch& root : trees.roots) root = order.place(root);
}

// The older operators name a node by its tree's id and its own.
class NodeFinder {
 public:
  explicit NodeFinder(const Attributes& attributes)
      : trees_(ints_or_none(attributes, "nodes_treeids")),
        ids_(parallel_ints(attributes, "nodes_nodeids", trees_.size())),
        by_name_(trees_.size()) {
    const auto precedes = [&](std::int64_t a, std::int64_t b) { return name_at(a) < name_at(b); };
    std::iota(by_name_.begin(), by_name_.end(), 0);
    if (!std::ranges::is_sorted(by_name_, precedes)) std::ranges::sort(by_name_, precedes);
    for (std::size_t i = 0; i < by_name_.size(); ++i) {
      const std::int64_t node = by_name_[i];
      TINDRA_REQUIRE(i == 0 || precedes(by_name_[i - 1], node), kInvalidModel, "tree {} has two nodes {}", trees_[node],
                     ids_[node]);
      if (i == 0 || trees_[by_name_[i - 1]] != trees_[node]) roots_.push_back(node);
      roots_.back() = std::min(roots_.back(), node);
    }
  }

  std::size_t size() const { return trees_.size(); }
  std::int64_t tree_of(std::size_t node) const { return trees_[node]; }
  const Ints& roots() const { return roots_; }  // The first that is listed of each tree.

  // Exporters number each tree's nodes from 0 without gaps, so the last answer mostly gives the next.
  std::int64_t find(std::int64_t tree, std::int64_t id) {
    const Name name{tree, id};
    std::uint64_t at = tree_start_ + static_cast<std::uint64_t>(id);
    if (at >= size() || name_at(by_name_[at]) != name) {
      at = std::ranges::lower_bound(by_name_, name, {}, [&](std::int64_t node) { return name_at(node); }) -
           by_name_.begin();
      TINDRA_REQUIRE(at < size() && name_at(by_name_[at]) == name, kInvalidModel, "tree {} has no node {}", tree, id);
      tree_start_ = at - static_cast<std::uint64_t>(id);
    }
    return by_name_[at];
  }

 private:
  using Name = std::pair<std::int64_t, std::int64_t>;

  Name name_at(std::int64_t node) const { return {trees_[node], ids_[node]}; }

  std::span<const std::int64_t> trees_;
  std::span<const std::int64_t> ids_;
  Ints by_name_;
  Ints roots_;
  std::uint64_t tree_start_ = 0;
};

Test test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 6> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* const found = std::ranges::find(kNames, mode);
  TINDRA_REQUIRE(found != kNames.end(), kInvalidModel, "'nodes_modes' has '{}', which is not LEAF or one of {}",
                 printable(mode), join(kNames));
  return static_cast<Test>(found - kNames.begin());
}

// Returns the branch that each node is.
std::vector<Branch> read_named_nodes(TreeEnsemble& trees, const Attributes& attributes, NodeFinder& nodes) {
  const Strings& modes = attributes.get_strings("nodes_modes");
  require_list_size("nodes_modes", std::ssize(modes), static_cast<std::int64_t>(nodes.size()));
  const NodeTests tests(attributes, "nodes_values", nodes.size());
  const std::span<const std::int64_t> if_true = parallel_ints(attributes, "nodes_truenodeids", nodes.size());
  const std::span<const std::int64_t> if_false = parallel_ints(attributes, "nodes_falsenodeids", nodes.size());
  std::vector<Branch> branches(nodes.size());
  Branch split_count = 0;
  Branch leaf_count = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i)
    branches[i] = modes[i] == std::string_view("LEAF") ? ~leaf_count++ : split_count++;
  std::vector<Split> listed;
  listed.reserve(split_count);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (branches[i] < 0) continue;
    listed.push_back(tests.split(i, test_named(modes[i]), branches[nodes.find(nodes.tree_of(i), if_true[i])],
                                 branches[nodes.find(nodes.tree_of(i), if_false[i])]));
  }
  for (const std::int64_t root : nodes.roots()) trees.roots.push_back(branches[root]);
  order_splits(trees, std::move(listed));
  trees.leaf_starts.resize(leaf_count + 1);
  return branches;
}

// `kind` is "class" or "target". Votes that change nothing are left out.
void read_named_votes(TreeEnsemble& trees, const Attributes& attributes, const std::string& kind,
                      std::int64_t targets) {
  NodeFinder nodes(attributes);
  const std::vector<Branch> branches = read_named_nodes(trees, attributes, nodes);
  const Doubles weights = real_list(attributes, kind + "_weights");
  TINDRA_REQUIRE(std::ssize(weights) < kMostTreeItems, kLimitExceeded, "it has too many weights");
  const std::string ids_name = kind + "_ids";
  const std::span<const std::int64_t> ids = parallel_ints(attributes, ids_name, weights.size());
  const std::span<const std::int64_t> tree_ids = parallel_ints(attributes, kind + "_treeids", weights.size());
  const std::span<const std::int64_t> node_ids = parallel_ints(attributes, kind + "_nodeids", weights.size());
  std::vector<Branch> voters(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    checked_place(ids_name, ids[i], targets);
    if (weights[i] != 0 || !trees.adds_up()) voters[i] = branches[nodes.find(tree_ids[i], node_ids[i])];
    if (voters[i] < 0) ++trees.leaf_starts[~voters[i]];
  }
  // Each leaf is filled from its end, which so moves to its start.
  std::partial_sum(trees.leaf_starts.begin(), trees.leaf_starts.end(), trees.leaf_starts.begin());
  trees.votes.resize(trees.leaf_starts.back());
  for (std::size_t i = weights.size(); i-- > 0;) {
    if (voters[i] < 0) trees.votes[--trees.leaf_starts[~voters[i]]] = {weights[i], static_cast<std::int32_t>(ids[i])};
  }
  trees.base = real_list(attributes, "base_values");
  if (std::ssize(trees.base) > targets) require_list_size("base_values", std::ssize(trees.base), targets);
}

// Exporters give a classifier of two classes the weights of just one. They mean the second class whichever they name:
// its probability if none is negative, and otherwise its margin.
Decision tree_decision(TreeEnsemble& trees, const Attributes& attributes) {
  using enum Decision::Winner;
  using enum Decision::Scoring;
  const ScoreTransform transform = score_transform(attributes);
  const std::span<const std::int64_t> ids = ints_or_none(attributes, "class_ids");
  Decision decision{trees.prediction.labels.size(), kLargest, kSums, transform};
  if (decision.classes != 2 || ids.empty() || std::ranges::count(ids, ids[0]) != std::ssize(ids)) return decision;
  const bool is_probability = std::ranges::all_of(trees.votes, [](const auto& vote) { return vote.weight >= 0; });
  if (ids[0] == 0 && trees.base.size() < 2) {
    decision = Decision::binary(kByFirstSum, is_probability ? kWithComplement : kWithOpposite, transform);
  } else {
    decision.winner = ids[0] == 0 ? kByFirstSum : kBySecondSum;
    if (ids[0] == 0) trees.base.pop_back();  // As in onnxruntime, a class without weights scores 0.
  }
  decision.threshold = is_probability && transform != ScoreTransform::kLogistic ? 0.5F : 0;
  return decision;
}

TreeEnsemble read_tree_classifier(const Attributes& attributes) {
  TreeEnsemble trees;
  trees.prediction.labels = only_list(attributes, {"classlabels_strings", "classlabels_int64s"});
  read_named_votes(trees, attributes, "class", trees.prediction.labels.size());
  trees.prediction.decision = tree_decision(trees, attributes);
  return trees;
}

std::int64_t target_count(const Attributes& attributes, std::string_view ids_name) {
  const std::span<const std::int64_t> ids = ints_or_none(attributes, ids_name);
  const std::int64_t named = ids.empty() ? 1 : checked_place(ids_name, std::ranges::max(ids)) + 1;
  return checked_place("n_targets", positive_int(attributes, "n_targets", named));
}

TreeEnsemble read_tree_regressor(const Attributes& attributes) {
  TreeEnsemble trees;
  trees.aggregate =
      choice_of<TreeEnsemble::Aggregate>(attributes, "aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"});
  trees.prediction.decision = Decision::regression(target_count(attributes, "target_ids"), score_transform(attributes));
  read_named_votes(trees, attributes, "target", trees.prediction.decision.classes);
  return trees;
}

void read_numbered_splits(TreeEnsemble& trees, const Attributes& attributes) {
  const Ints modes = to_int64s(attributes.get_tensor("nodes_modes"));
  const NodeTests tests(attributes, "nodes_splits", modes.size());
  const auto branches = [&](std::string_view name, std::string_view flags_name) {
    const std::span<const std::int64_t> places = parallel_ints(attributes, name, modes.size());
    const std::span<const std::int64_t> is_leaf = parallel_ints(attributes, flags_name, modes.size());
    std::vector<Branch> all(modes.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = is_leaf[i] != 0 ? ~checked_place(name, places[i], std::ssize(trees.votes))
                               : checked_place(name, places[i], std::ssize(modes));
    }
    return all;
  };
  const std::vector<Branch> if_true = branches("nodes_truenodeids", "nodes_trueleafs");
  const std::vector<Branch> if_false = branches("nodes_falsenodeids", "nodes_falseleafs");
  const Doubles members = real_list(attributes, "membership_values");
  auto next_member = members.begin();
  std::vector<Split> listed(modes.size());
  for (std::size_t i = 0; i < modes.size(); ++i) {
    const auto test = static_cast<Test>(checked_place("nodes_modes", modes[i], static_cast<int>(Test::kMember) + 1));
    listed[i] = tests.split(i, test, if_true[i], if_false[i]);
    if (test != Test::kMember) continue;
    TINDRA_REQUIRE(next_member != members.end(), kInvalidModel, "'membership_values' has too few sets");
    const auto end = std::find_if(next_member, members.end(), [](double member) { return std::isnan(member); });
    add_set(trees, listed[i], {next_member, end});
    next_member = end + (end != members.end() ? 1 : 0);
  }
  for (const std::int64_t root : attributes.get_ints("tree_roots"))
    trees.roots.push_back(checked_place("tree_roots", root, std::ssize(modes)));
  order_splits(trees, std::move(listed));
}

TreeEnsemble read_numbered_trees(const Attributes& attributes) {
  const auto choice = [&]<class Enum>(std::string_view name, Enum last) {
    return static_cast<Enum>(checked_place(name, attributes.get_int(name), static_cast<int>(last) + 1));
  };
  TreeEnsemble trees{.aggregate = choice("aggregate_function", TreeEnsemble::Aggregate::kMax), .keeps_type = true};
  const std::int64_t targets = target_count(attributes, "leaf_targetids");
  trees.prediction.decision = Decision::regression(targets, choice("post_transform", ScoreTransform::kProbit));
  const Doubles weights = real_list(attributes, "leaf_weights");
  const std::span<const std::int64_t> ids = parallel_ints(attributes, "leaf_targetids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    trees.votes.push_back({weights[i], checked_place("leaf_targetids", ids[i], targets)});
  trees.leaf_starts.resize(weights.size() + 1);
  std::iota(trees.leaf_starts.begin(), trees.leaf_starts.end(), 0);
  read_numbered_splits(trees, attributes);
  return trees;
}

}  // namespace

const TreeEnsemble& TreeEnsemble::of(const Node& node) {
  return node.attributes.derived([&] {
    if (node.op->name == "TreeEnsemble") return read_numbered_trees(node.attributes);
    return (node.op->name == "TreeEnsembleRegressor" ? read_tree_regressor : read_tree_classifier)(node.attributes);
  });
}

}  // namespace tindra
