// Reshape targets, and chains of Reshape and Transpose.

#include <algorithm>

#include "ops/registry.hpp"
#include "passes/operands.hpp"
#include "passes/rules/rules.hpp"
#include "passes/shape_expression.hpp"

namespace tindra {
namespace {

// A target, with 0 for "as the input" and -1 for "the rest", that turns `from` into `to` at every size.
std::optional<Ints> constant_target(const SymShape& from, const SymShape& to) {
  Ints target;
  bool may_be_empty = false;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const Sym size = to[axis];
    const bool is_copied = axis < from.size() && from[axis] == size;
    target.push_back(size.is_constant() && size != 0 ? size.value() : is_copied ? 0 : -1);
    may_be_empty = may_be_empty || (target.back() == 0 && size.lowest() <= 0);
  }
  // Beside a size of 0, "the rest" has no one meaning.
  const auto open_sizes = std::ranges::count(target, -1);
  return open_sizes == 0 || (open_sizes == 1 && !may_be_empty) ? std::optional(target) : std::nullopt;
}

// Whether a Reshape's target means the same whatever the shape of the data.
bool has_literal_target(const Graph& graph, const Node& node) {
  if (!node.is("Reshape")) return false;
  const std::optional<std::vector<Sym>> sizes = graph.info(node.input(1)).elements();
  return node.attributes.get_flag("allowzero") ||
         (sizes && std::ranges::all_of(*sizes, [](Sym size) { return differ(size, 0); }));
}

void merge_reshapes(Rewrite& r) {
  const SymShape& shape = r.shape(r.result());
  if (shape == r.shape("x")) return r.replace_root(r["x"]);
  if (const std::optional<Ints> target = constant_target(r.shape("x"), shape)) {
    return r.replace_root(r.add("Reshape", {r["x"], r.add_ints(*target)}));
  }
  if (has_literal_target(r.graph(), r.root())) {
    return r.replace_root(r.add(r.root().op, {r["x"], r.root().input(1)}, r.root().attributes));
  }
  if (r.options().target == Target::kRuntime && std::ranges::all_of(shape, depends_only_on_inputs)) {
    ShapeExpression sizes = shape_expression(r.graph(), shape, DType::kInt64, {std::ssize(shape)});
    const ValueId target = r.add(sizes.op, std::move(sizes.inputs), std::move(sizes.attributes));
    r.replace_root(
        r.add(onnx_operators().type("", "Reshape", kNewestOpset), {r["x"], target}, {{"allowzero", std::int64_t{1}}}));
  }
}

Pattern reshaped(const Pattern& x) {
  using namespace pattern;
  const Pattern axes = optional(any());
  return either({op("Reshape", {x, any()}), op("Flatten", {x}), op("Squeeze", {x, axes}), op("Unsqueeze", {x, axes})});
}

void make_target_constant(Rewrite& r) {
  if (const std::optional<Ints> target = constant_target(r.shape("x"), r.shape(r.result()))) {
    r.replace_root(r.add(r.root().op, {r["x"], r.add_ints(*target)}));
  }
}

void merge_transposes(Rewrite& r) {
  const Ints first = permutation_of(r.graph(), r.node("first"));
  Ints both = permutation_of(r.graph(), r.root());
  for (std::int64_t& axis : both) axis = first[axis];
  r.replace_root(std::ranges::is_sorted(both) ? r["x"] : r.add("Transpose", {r["x"]}, {{"perm", both}}));
}

}  // namespace

std::vector<Rule> movement_rules() {
  using namespace pattern;
  const Pattern x = any("x");
  return {
      {"merge-reshapes", reshaped(reshaped(x).shared()), nullptr, merge_reshapes},
      {"constant-reshape-target", op("Reshape", {x, any("target")}),
       [](const Match& m) { return !m.constant("target"); }, make_target_constant},
      {"merge-transposes", op("Transpose", {op("Transpose", {x}).named("first").shared()}), nullptr, merge_transposes},
  };
}

}  // namespace tindra
