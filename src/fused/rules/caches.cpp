// Attention that reads a past becomes one operator with the cache, which can then be appended to.

#include <cmath>
#include <set>

#include "fused/cached_attention.hpp"
#include "fused/rules/claims.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/contrib/group_query_attention.hpp"
#include "ops/evaluate.hpp"
#include "ops/tensor/slice.hpp"
#include "passes/edits.hpp"
#include "passes/operands.hpp"

namespace tindra::fused {
namespace {

const Node* producer_if(const Graph& graph, ValueId value, std::string_view op) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->is(op) && is_inferred(graph, *node) ? node : nullptr;
}

// A float16 model's cache is widened on its way in and rounded on its way out. It can as well stay float16. That is
// not so where a float32 model casts its cache, since its new keys and values count unrounded.
struct CacheEnds {
  ValueId past = ValueId::kNone;
  ValueId present = ValueId::kNone;
  NodeId rounding = NodeId::kNone;

  // `readers` is how many nodes of the match read the present.
  CacheEnds without_casts(const Graph& graph, const Claims& claims, std::size_t readers) const {
    const Node* widening = past != ValueId::kNone ? producer_if(graph, past, "Cast") : nullptr;
    if (widening == nullptr || graph.info(widening->input(0)).type != DType::kFloat16) return *this;
    if (present == ValueId::kNone) return {widening->input(0)};
    const Value& value = graph.value(present);
    const auto rounds =
        std::ranges::find_if(value.uses, [&](Use use) { return claims.was_widened(graph.node(use.node).output()); });
    if (value.is_output() || value.uses.size() != readers + 1 || rounds == value.uses.end()) return *this;
    return {widening->input(0), graph.node(rounds->node).output(), rounds->node};
  }
};

void keep_float16(const Graph& graph, const Claims& claims, CacheEnds& keys, CacheEnds& values, std::size_t readers) {
  const CacheEnds half_keys = keys.without_casts(graph, claims, readers);
  const CacheEnds half_values = values.without_casts(graph, claims, readers);
  if (half_keys.past == keys.past || half_values.past == values.past) return;
  keys = half_keys;
  values = half_values;
}

void replace_present(Rewrite& r, const CacheEnds& ends, ValueId present) {
  if (ends.rounding != NodeId::kNone) r.claim(ends.rounding);
  if (ends.present != ValueId::kNone) r.replace(ends.present, present);
}

void replace_group_query_attention(Rewrite& r, const Claims& claims) {
  const Node& node = r.root();
  if (node.input(gqa::kQueryNorm) != ValueId::kNone || node.output(gqa::kScores) != ValueId::kNone) return;
  GroupedAttention attention = GroupedAttention::of(node);
  CacheEnds keys{attention.past.keys, node.output(gqa::kPresentKey)};
  CacheEnds values{attention.past.values, node.output(gqa::kPresentValue)};
  keep_float16(r.graph(), claims, keys, values, 0);
  attention.past = {keys.past, values.past};
  const std::vector<ValueId> results = add_with_outputs(r, 3, attention);
  r.replace_root(results[0]);
  replace_present(r, keys, results[1]);
  replace_present(r, values, results[2]);
}

// Follows the operands of an Attention back to a cache.
class CacheWalk {
 public:
  CacheWalk(Rewrite& rewrite, const Claims& claims)
      : r_(rewrite), graph_(rewrite.graph()), claims_(claims), plain_(read<Attention>(rewrite.root())) {}

  // A past that is only read counts as a cache in a graph that has others.
  bool replace(bool is_in_decoder) {
    if (plain_.softcap) return false;
    const Node* transpose = producer_if(graph_, plain_.k_transposed, "Transpose");
    if (transpose == nullptr || permutation_of(graph_, *transpose) != Ints{0, 1, 3, 2}) return false;
    const SymShape& q = r_.shape(plain_.q);
    if (q.size() != 4 || r_.shape(plain_.v).size() != 4 || !q[1].is_constant() || !q[3].is_constant()) return false;
    claim_if_private(plain_.k_transposed);
    Source keys = source_of(transpose->input(0));
    Source values = source_of(plain_.v);
    if (!can_share(keys, values) || !can_keep_causality(keys)) return false;
    if (keys.fresh == ValueId::kNone && !is_in_decoder) return false;

    CachedAttention cached{.heads = q[1].value(),
                           .scale = plain_.scale_for(q[3].value()),
                           .is_causal = plain_.is_causal,
                           .zeroed_rows = plain_.zeroed_rows};
    if (!take_terms(cached) || needs_own_present(cached, keys, values)) return false;
    keep_float16(graph_, claims_, keys.ends, values.ends, 1);
    if (!is_given(keys.ends.past) || !is_given(values.ends.past)) return false;
    cached.past = {keys.ends.past, values.ends.past};
    cached.q = by_tokens(plain_.q);
    cached.k = by_tokens(keys.fresh);
    cached.v = by_tokens(values.fresh);
    const std::vector<ValueId> results = add_with_outputs(r_, keys.fresh != ValueId::kNone ? 3 : 1, cached);
    const ValueId split =
        r_.add("Reshape", {results[0], r_.add_ints({0, 0, cached.heads, r_.shape(plain_.v)[3].value()})});
    r_.replace_root(r_.add("Transpose", {split}, {{"perm", Ints{0, 2, 1, 3}}}));
    if (keys.fresh == ValueId::kNone) return true;
    replace_present(r_, keys.ends, results[1]);
    replace_present(r_, values.ends, results[2]);
    return true;
  }

 private:
  struct Source {
    CacheEnds ends;
    ValueId fresh = ValueId::kNone;
    SymShape shape;  // Of the present.
  };

  bool is_given(ValueId value) const { return graph_.producer(value) == nullptr && !graph_.constant(value); }

  void claim_if_private(ValueId value) {
    if (r_.sole_reader(value) != NodeId::kNone) r_.claim(graph_.value(value).producer);
  }

  // Exporters repeat shared heads as [batch, heads, 1, ...], expanded along the new axis and folded into the heads.
  ValueId unrepeated(ValueId value) {
    const Node* reshape = producer_if(graph_, value, "Reshape");
    const Node* expand = reshape != nullptr ? producer_if(graph_, reshape->input(0), "Expand") : nullptr;
    const Node* spread = expand != nullptr ? graph_.producer(expand->input(0)) : nullptr;
    if (spread == nullptr || !is_inferred(graph_, *spread) || !spread->op->def->has(kReshapes)) return value;
    const SymShape& from = r_.shape(spread->input(0));
    const SymShape& wide = r_.shape(expand->output());
    // The tokens then follow from the other sizes.
    const SymShape& folded = r_.shape(value);
    if (from.size() != 4 || wide.size() != 5 || folded.size() != 4 ||
        r_.shape(spread->output()) != SymShape{from[0], from[1], 1, from[2], from[3]} ||
        wide != SymShape{from[0], from[1], wide[2], from[2], from[3]} ||
        folded != SymShape{from[0], from[1] * wide[2], folded[2], from[3]})
      return value;
    for (const ValueId step : {value, expand->output(), spread->output()}) claim_if_private(step);
    return spread->input(0);
  }

  Source source_of(ValueId repeated) {
    const ValueId value = unrepeated(repeated);
    const Node* concat = producer_if(graph_, value, "Concat");
    if (concat == nullptr || concat->input_count() != 2 || normalize_axis(concat->attributes.get_int("axis"), 4) != 2)
      return {{value}, ValueId::kNone, r_.shape(value)};
    r_.claim(graph_.value(value).producer);
    return {{concat->input(0), value}, concat->input(1), r_.shape(value)};
  }

  // The kernel takes one batch for all, and a new key for each query. Other cases would fall to the twin.
  bool can_share(const Source& keys, const Source& values) const {
    const SymShape& q = r_.shape(plain_.q);
    const auto fits = [&](const Source& source) {
      const SymShape& shape = source.shape;
      const bool has_a_key_for_each_query =
          source.fresh == ValueId::kNone || may_be_same(r_.shape(source.fresh)[2], q[2]);
      return shape[1].is_constant() && shape[1] != 0 && shape[3].is_constant() && shape[3] != 0 &&
             floor_mod(q[1], shape[1]) == 0 && may_be_same(shape[0], q[0]) && has_a_key_for_each_query;
    };
    return fits(keys) && fits(values) && keys.shape[1] == values.shape[1] &&
           (keys.fresh == ValueId::kNone) == (values.fresh == ValueId::kNone) && keys.ends.past != values.ends.past;
  }

  // As where a bias is computed from the keys. The fused node would have to read its own output.
  bool needs_own_present(const CachedAttention& cached, const Source& keys, const Source& values) const {
    if (keys.fresh == ValueId::kNone) return false;
    std::set<ValueId> operands(cached.biases.begin(), cached.biases.end());
    operands.insert({plain_.q, keys.fresh, values.fresh, cached.mask});
    std::set<ValueId> seen = {ValueId::kNone, r_.root().output()};
    for (std::vector<ValueId> pending = {keys.ends.present, values.ends.present}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (!seen.insert(value).second) continue;
      if (operands.contains(value)) return true;
      for (const Use use : graph_.value(value).uses)
        std::ranges::copy(graph_.node(use.node).outputs, std::back_inserter(pending));
    }
    return false;
  }

  bool can_keep_causality(const Source& keys) const {
    if (!plain_.is_causal) return true;
    if (plain_.causal_offset == ValueId::kNone) return keys.fresh == ValueId::kNone;
    return keys.fresh != ValueId::kNone &&
           graph_.info(plain_.causal_offset).elements() == std::vector{r_.shape(keys.ends.past)[2]};
  }

  static bool may_be_same(Sym a, Sym b) { return a == b || (!a.is_constant() && !b.is_constant()); }

  // Each layer cuts the mask to its own keys, and makes a bias of it. The kernel does both as it goes.
  bool take_terms(CachedAttention& cached) const {
    if (plain_.mask.frame != ValueId::kNone) return false;
    cached.mask = plain_.mask.values;
    cached.masking = plain_.masking;
    for (std::size_t i = 0; i < cached.biases.size(); ++i) {
      if (plain_.biases.at(i).frame != ValueId::kNone) return false;
      cached.biases.at(i) = plain_.biases.at(i).values;
      if (plain_.biases.at(i) && cached.mask == ValueId::kNone) take_as_mask(cached, cached.biases.at(i));
    }
    std::vector<ValueId*> terms = {&cached.mask};
    for (ValueId& bias : cached.biases) terms.push_back(&bias);
    std::erase_if(terms, [](const ValueId* term) { return *term == ValueId::kNone; });
    if (!std::ranges::all_of(terms, [&](const ValueId* term) { return covers_scores(*term); })) return false;
    using enum CachedAttention::Columns;
    if (plain_.shapes == Attention::Shapes::kHeads) {
      cached.columns = plain_.one_key_covers_all ? kPaddedUnlessOne : kPadded;
    } else if (std::ranges::all_of(terms, [&](const ValueId* term) { return uncut(*term) != *term; })) {
      cached.columns = kCut;
      for (ValueId* term : terms) *term = uncut(*term);
    }
    return true;
  }

  bool covers_scores(ValueId term) const {
    const SymShape& shape = r_.shape(term);
    const SymShape& q = r_.shape(plain_.q);
    if (shape.empty() || shape.size() > 4) return false;
    for (std::size_t from_end = 2; from_end <= shape.size(); ++from_end) {
      const Sym size = shape[shape.size() - from_end];
      if (q[4 - from_end] == 1 && (from_end == 3 ? size != 1 : size.lowest() > 1)) return false;
    }
    return true;
  }

  void take_as_mask(CachedAttention& cached, ValueId& bias) const {
    const Node* where = producer_if(graph_, bias, "Where");
    if (where == nullptr || r_.shape(where->input(0)) != r_.shape(bias)) return;
    for (const int kept : {1, 2}) {
      const std::optional<double> filler = scalar_of(graph_, where->input(3 - kept));
      if (scalar_of(graph_, where->input(kept)) != 0 || !filler || !std::isinf(*filler) || *filler > 0) continue;
      cached.mask = where->input(0);
      cached.masking = {kept == 1, static_cast<float>(*filler)};
      bias = ValueId::kNone;
    }
  }

  // What a term was cut from, if only its columns after the last key were cut.
  ValueId uncut(ValueId term) const {
    const Node* slice = producer_if(graph_, term, "Slice");
    if (slice == nullptr) return term;
    const SymShape& whole = r_.shape(slice->input(0));
    const std::vector<AxisSlice> axes = slice_axes(*slice, input_infos(graph_, *slice));
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const Sym length = axis + 1 < axes.size() ? whole[axis] : min(whole[axis], r_.shape(plain_.k_transposed)[3]);
      if (axes[axis].start != 0 || axes[axis].step != 1 || axes[axis].length != length) return term;
    }
    return slice->input(0);
  }

  // [batch, tokens, heads * width]. It is a view of what most exporters have just split.
  ValueId by_tokens(ValueId by_heads) {
    if (by_heads == ValueId::kNone) return by_heads;
    const SymShape& shape = r_.shape(by_heads);
    const ValueId swapped = r_.add("Transpose", {by_heads}, {{"perm", Ints{0, 2, 1, 3}}});
    return r_.add("Reshape", {swapped, r_.add_ints({0, 0, (shape[1] * shape[3]).constant().value_or(-1)})});
  }

  Rewrite& r_;
  const Graph& graph_;
  const Claims& claims_;
  Attention plain_;
};

}  // namespace

std::vector<Rule> cache_rules(const Claims& claims) {
  const auto is_wanted = [&claims](const Match& m) {
    return claims.options().has_decoder_kernels && !m.root().is_excluded;
  };
  const auto replace = [&claims, has_cache = std::make_shared<bool>(false)](Rewrite& r) {
    if (CacheWalk(r, claims).replace(*has_cache)) *has_cache = true;
  };
  return {{"fuse-cache", pattern::op(kContribDomain, "GroupQueryAttention", {}), claims.on_float_data(),
           [&claims](Rewrite& r) { replace_group_query_attention(r, claims); }},
          {"fuse-cache", pattern_of<Attention>(), is_wanted, replace}};
}

}  // namespace tindra::fused
