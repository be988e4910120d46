#include "fused/cached_attention.hpp"

#include <algorithm>

#include "ops/contrib/contrib.hpp"
#include "ops/contrib/group_query_attention.hpp"
#include "ops/evaluate.hpp"

namespace tindra::fused {

DType Past::type(const Operands& operands) const {
  const bool is_half = keys != ValueId::kNone && operands.info(keys).type == DType::kFloat16;
  const DType type = is_half ? DType::kFloat16 : DType::kFloat32;
  operands.require_type("past keys", keys, type);
  operands.require_type("past values", values, type);
  return type;
}

std::optional<Past> past_of(const Node& node) {
  if (is<CachedAttention>(node)) return read<CachedAttention>(node).past;
  if (is<GroupedAttention>(node)) return read<GroupedAttention>(node).past;
  return std::nullopt;
}

Results CachedAttention::infer(const Operands& operands) const {
  TINDRA_REQUIRE(past.keys != ValueId::kNone && past.values != ValueId::kNone, kInvalidModel, "its past is missing");
  TINDRA_REQUIRE((k == ValueId::kNone) == (v == ValueId::kNone), kInvalidModel, "'k' and 'v' must be given together");
  const DType type = past.type(operands);
  operands.require_rank("q", q, 3, 3);
  operands.require_rank("past keys", past.keys, 4, 4);
  operands.require_rank("past values", past.values, 4, 4);
  const SymShape& earlier = operands.shape(past.keys);
  const SymShape& values = operands.shape(past.values);
  const Sym kv_heads = earlier[1];
  TINDRA_REQUIRE(heads > 0 && kv_heads != 0 && earlier[3] != 0 && !differ(floor_mod(heads, kv_heads), 0), kRunFailed,
                 "{} query heads cannot share a past of the shape {}", heads, to_string(earlier));
  operands.require_shape("past values", past.values, {values[0], kv_heads, earlier[2], values[3]});
  for (const auto& [name, id] : {std::pair("q", q), std::pair("k", k), std::pair("v", v)}) {
    operands.require_type(name, id);
    operands.require_rank(name, id, 3, 3);
  }
  const SymShape& queries = operands.shape(q);
  const Sym new_keys = k != ValueId::kNone ? operands.shape(k)[1] : 0;
  const Sym keys = earlier[2] + new_keys;
  operands.require_shape("q", q, {queries[0], queries[1], heads * earlier[3]});
  operands.require_shape("k", k, {earlier[0], new_keys, kv_heads * earlier[3]});
  operands.require_shape("v", v, {values[0], new_keys, kv_heads * values[3]});

  SymShape rows = {broadcast(queries[0], broadcast(earlier[0], values[0])), heads, queries[1]};
  const auto include_term = [&](std::string_view name, ValueId id, DType term_type) {
    if (id == ValueId::kNone) return;
    operands.require_type(name, id, term_type);
    operands.require_rank(name, id, 1);
    const SymShape& shape = operands.shape(id);
    const Sym given = shape.back();
    const bool fits = columns >= Columns::kPadded ? !provably_less(keys, given)
                      : columns == Columns::kCut  ? !differ(given, 1) || !provably_less(given, keys)
                                                  : !differ(given, 1) || !differ(given, keys);
    rows = broadcast(rows, SymShape(shape.begin(), shape.end() - 1));
    TINDRA_REQUIRE(fits && rows.size() == 3 && !differ(rows[1], heads), kRunFailed,
                   "a mask of the shape {} does not fit {} heads and {} keys, of which {} are past", to_string(shape),
                   heads, to_string(keys), to_string(earlier[2]));
  };
  include_term("mask", mask, DType::kBool);
  for (const ValueId bias : biases) include_term("additive mask", bias, DType::kFloat32);

  Results results = {{DType::kFloat32, SymShape{rows[0], rows[2], heads * values[3]}}};
  for (const SymShape* shape : {&earlier, &values}) {
    if (k != ValueId::kNone) results.push_back({type, SymShape{shape->front(), kv_heads, keys, shape->back()}});
  }
  return results;
}

std::vector<Tensor> CachedAttention::define(const Twin& twin) const {
  const auto with_heads_and_tokens_swapped = [&](const Tensor& tensor) {
    return twin.apply("Transpose", {tensor}, {{"perm", Ints{0, 2, 1, 3}}});
  };
  const auto by_heads = [&](ValueId id, std::int64_t count) {
    const Shape shape = twin[id].shape();
    return with_heads_and_tokens_swapped(twin[id].reshaped({shape[0], shape[1], count, shape[2] / count}));
  };
  const auto present = [&](ValueId earlier, ValueId fresh) {
    if (fresh == ValueId::kNone) return twin[earlier];
    const Tensor rounded = twin.cast(by_heads(fresh, twin[earlier].shape()[1]), twin[earlier].type());
    return twin.apply("Concat", {twin[earlier], rounded}, {{"axis", std::int64_t{2}}});
  };
  const Tensor keys = present(past.keys, k);
  const Tensor values = present(past.values, v);

  std::vector<Tensor> inputs;
  const auto as_input = [&](Tensor tensor) {
    inputs.push_back(std::move(tensor));
    return static_cast<ValueId>(inputs.size() - 1);
  };
  const auto as_term = [&](ValueId id) {
    if (id == ValueId::kNone) return ScoreTerm();
    return ScoreTerm{
        as_input(twin.apply("Slice", {twin[id], Twin::list({0}), Twin::list({keys.shape()[2]}), Twin::list({-1})}))};
  };
  const Shape& result_shape = twin.result_shape();
  const auto for_each_sample = [&](const Tensor& tensor, std::int64_t rows = 1) {
    return twin.apply("Expand", {twin.cast(tensor), Twin::list({result_shape[0], 1, rows, 1})});
  };
  Attention attention{
      .q = as_input(for_each_sample(by_heads(q, heads), result_shape[1])),
      .k_transposed = as_input(twin.apply("Transpose", {for_each_sample(keys)}, {{"perm", Ints{0, 1, 3, 2}}})),
      .v = as_input(for_each_sample(values)),
      .shapes = Attention::Shapes::kHeads,
      .scale = scale,
      .mask = as_term(mask),
      .masking = masking,
      .is_causal = is_causal,
      .causal_offset = as_input(Twin::list({k != ValueId::kNone ? twin[past.keys].shape()[2] : 0})),
      .zeroed_rows = zeroed_rows,
      .one_key_covers_all = columns != Columns::kPadded};
  std::ranges::transform(biases, attention.biases.begin(), as_term);
  const Tensor result = with_heads_and_tokens_swapped(twin.apply(parts_of(attention), inputs)[0]);
  return {result.reshaped(result_shape), keys, values};
}

GroupedAttention GroupedAttention::of(const Node& group_query_attention) {
  const Node& node = group_query_attention;
  const Attributes& attributes = node.attributes;
  const auto if_rotary = [&](int slot) { return attributes.get_flag("do_rotary") ? node.input(slot) : ValueId::kNone; };
  return {.q = node.input(gqa::kQuery),
          .k = node.input(gqa::kKey),
          .v = node.input(gqa::kValue),
          .past = {node.input(gqa::kPastKey), node.input(gqa::kPastValue)},
          .last_keys = node.input(gqa::kLastKeys),
          .total_length = node.input(gqa::kTotalLength),
          .cosines = if_rotary(gqa::kCosines),
          .sines = if_rotary(gqa::kSines),
          .positions = if_rotary(gqa::kPositions),
          .bias = node.input(gqa::kBias),
          .sinks = node.input(gqa::kSinks),
          .query_counts = node.input(gqa::kQueryCounts),
          .heads = attributes.get_int("num_heads"),
          .kv_heads = attributes.get_int("kv_num_heads"),
          .scale = attributes.get_float("scale"),
          .softcap = attributes.get_float("softcap"),
          .window = attributes.get_int("local_window_size"),
          .has_windowed_cache = attributes.get_flag("sliding_window_cache"),
          .is_causal = attributes.get_flag("causal"),
          .is_smooth = attributes.get_int("smooth_softmax") == 1,
          .is_interleaved = attributes.get_flag("rotary_interleaved")};
}

std::vector<ValueId> GroupedAttention::as_inputs() const {
  std::vector<ValueId> inputs = {q,       k,     v,         past.keys, past.values, last_keys, total_length,
                                 cosines, sines, positions, bias,      sinks};
  inputs.resize(gqa::kQueryCounts, ValueId::kNone);
  inputs.push_back(query_counts);
  return inputs;
}

Attributes GroupedAttention::as_attributes() const {
  const auto flag = [](bool value) { return std::int64_t{value ? 1 : 0}; };
  return {{"num_heads", heads},
          {"kv_num_heads", kv_heads},
          {"scale", scale},
          {"softcap", softcap},
          {"local_window_size", window},
          {"sliding_window_cache", flag(has_windowed_cache)},
          {"causal", flag(is_causal)},
          {"smooth_softmax", flag(is_smooth)},
          {"do_rotary", flag(cosines != ValueId::kNone)},
          {"rotary_interleaved", flag(is_interleaved)}};
}

// GroupQueryAttention's own shape rule, as if the past were float32.
Results GroupedAttention::infer(const Operands& operands) const {
  static const std::shared_ptr<const OpType> op = onnx_operators().type(kContribDomain, "GroupQueryAttention", 1);
  operands.require_type("q", q);
  const DType type = past.type(operands);
  Node node;
  node.op = op;
  node.inputs = as_inputs();
  node.outputs.resize(3, q);
  node.attributes = as_attributes();
  node.attributes.set_defaults(op->defaults);
  std::vector<const TensorInfo*> infos;
  infos.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) infos.push_back(id != ValueId::kNone ? &operands.info(id) : nullptr);
  std::array<TensorInfo, 2> widened;
  for (int i = 0; i < 2; ++i) {
    const TensorInfo*& info = infos[gqa::kPastKey + i];
    if (info != nullptr) info = &(widened.at(i) = {DType::kFloat32, info->shape});
  }
  Results results = infer_node(node, infos);
  results[gqa::kPresentKey].type = results[gqa::kPresentValue].type = type;
  return results;
}

std::vector<Tensor> GroupedAttention::define(const Twin& twin) const {
  std::vector<Tensor> inputs;
  for (const ValueId id : as_inputs())
    inputs.push_back(id == past.keys || id == past.values ? twin.cast(twin[id]) : twin[id]);
  std::vector<Tensor> results = twin.apply_contrib("GroupQueryAttention", inputs, as_attributes(), 3);
  for (const int output : {gqa::kPresentKey, gqa::kPresentValue}) {
    if (past.keys != ValueId::kNone) results[output] = twin.cast(results[output], twin[past.keys].type());
  }
  return results;
}

}  // namespace tindra::fused
