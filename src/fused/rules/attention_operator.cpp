// ONNX's own Attention becomes the fused one. Splitting the heads is a view, so only a past is copied.

#include <limits>

#include "fused/attention.hpp"
#include "fused/rules/claims.hpp"

namespace tindra::fused {
namespace {

ValueId with_heads_and_tokens_swapped(Rewrite& r, ValueId value) {
  return r.add("Transpose", {value}, {{"perm", Ints{0, 2, 1, 3}}});
}

// [batch, heads, tokens, head size], from that or from [batch, tokens, heads * head size].
ValueId by_heads(Rewrite& r, std::string_view operand, std::string_view heads_attribute) {
  const SymShape& shape = r.shape(operand);
  if (shape.size() == 4) return r[operand];
  const std::int64_t heads = r.root().attributes.get_int(heads_attribute);
  const std::int64_t size = floor_div(shape[2], heads).constant().value_or(-1);
  return with_heads_and_tokens_swapped(r, r.add("Reshape", {r[operand], r.add_ints({0, 0, heads, size})}));
}

ValueId after_past(Rewrite& r, std::string_view operand, std::string_view past) {
  const ValueId fresh = by_heads(r, operand, "kv_num_heads");
  return r.has(past) ? r.add("Concat", {r[past], fresh}, {{"axis", std::int64_t{2}}}) : fresh;
}

void replace_attention_operator(Rewrite& r) {
  const Node& node = r.root();
  const ValueId keys = after_past(r, "k", "past_k");
  Attention attention{.q = by_heads(r, "q", "q_num_heads"),
                      .k_transposed = r.add("Transpose", {keys}, {{"perm", Ints{0, 1, 3, 2}}}),
                      .v = after_past(r, "v", "past_v"),
                      .shapes = Attention::Shapes::kHeads,
                      .masking = {.filler = -std::numeric_limits<float>::infinity()},
                      .is_causal = node.attributes.get_flag("is_causal"),
                      .zeroed_rows = kernels::ZeroedRows::kFullyMasked,
                      .one_key_covers_all = node.op->opset < 24};
  if (node.attributes.has("scale")) attention.scale = node.attributes.get_float("scale");
  if (const float cap = node.attributes.get_float("softcap"); cap > 0) attention.softcap = cap;
  if (r.has("mask")) (r.info("mask").type == DType::kBool ? attention.mask : attention.biases[0]).values = r["mask"];
  if (attention.is_causal && r.has("past_k"))
    attention.causal_offset = r.add("Shape", {r["past_k"]}, {{"start", std::int64_t{2}}, {"end", std::int64_t{3}}});

  ValueId result = add(r, attention);
  if (const SymShape& wanted = r.shape(r.result()); wanted.size() == 3) {
    const ValueId sizes = r.add_ints({0, 0, wanted[2].constant().value_or(-1)});
    result = r.add("Reshape", {with_heads_and_tokens_swapped(r, result), sizes});
  }
  r.replace_root(result);
  if (node.output(1) != ValueId::kNone) r.replace(node.output(1), keys);
  if (node.output(2) != ValueId::kNone) r.replace(node.output(2), attention.v);
}

}  // namespace

std::vector<Rule> attention_operator_rules(const Claims& claims) {
  using namespace pattern;
  const auto has_fused_form = [&claims](const Match& m) {
    const DType mask = m.has("mask") ? m.info("mask").type : DType::kBool;
    // A width of 0 would mean "as the input" to the Reshape that splits the heads.
    const bool has_features = m.shape("q").back() != 0 && m.shape("v").back() != 0;
    return claims.may_take_all(m) && m.info("v").type == DType::kFloat32 && has_features &&
           (mask == DType::kBool || mask == DType::kFloat32) && m.root().output(3) == ValueId::kNone;
  };
  const Pattern attention = op("Attention", {any("q"), any("k"), any("v"), optional(any("mask")),
                                             optional(any("past_k")), optional(any("past_v"))});
  return {{"fuse-attention-operator", attention, has_fused_form, replace_attention_operator}};
}

}  // namespace tindra::fused
