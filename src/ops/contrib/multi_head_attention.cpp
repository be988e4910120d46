// onnxruntime's MultiHeadAttention, in terms of ONNX's Attention.

#include <cmath>
#include <limits>

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra::mha {
namespace {

enum Input : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kInputBias,
  kPadding,
  kScoreBias,
  kPastKey,
  kPastValue,
  kPastLength,  // With it, the past is a buffer of which only the start is filled.
  kBeams,       // cache_indirection
};
enum Output : std::uint8_t { kResult, kPresentKey, kPresentValue, kScores };

// [batch, heads, tokens, head size], from that or from [batch, tokens, heads * head size].
SymShape by_heads(const InferContext& context, int input) {
  const SymShape& shape = context.shape(input);
  if (shape.size() == 4) return shape;
  expect_rank(context, input, 3);
  const std::int64_t heads = positive_int(context.attributes(), "num_heads");
  return {shape[0], heads, shape[1], expect_divisible(shape[2], heads, "features")};
}

void expect_padding(const InferContext& context, const SymShape& scores) {
  if (!context.has_input(kPadding)) return;
  expect_type(context, kPadding, {DType::kInt32});
  const SymShape& shape = context.shape(kPadding);
  if (shape.size() == 1) {
    TINDRA_REQUIRE(!differ(shape[0], scores[0]) || !differ(shape[0], 3 * scores[0] + 2), kRunFailed,
                   "key_padding_mask has {} lengths, but the batch size is {}", to_string(shape[0]),
                   to_string(scores[0]));
  } else {
    expect_shape(context, kPadding,
                 shape.size() == 2 ? SymShape{scores[0], scores[3]} : SymShape{scores[0], scores[2], scores[3]});
  }
}

// How many tokens of the past count, given that it has room for `capacity`.
Sym checked_past_length(const InferContext& context, Sym capacity, Sym new_keys) {
  TINDRA_REQUIRE(!context.has_input(kBeams) || context.has_input(kPastLength), kInvalidModel,
                 "cache_indirection needs past_sequence_length");
  if (!context.has_input(kPastLength) || !context.has_input(kPastKey)) return capacity;
  for (const int input : {kPastLength, kBeams}) expect_type(context, input, {DType::kInt32});
  expect_rank(context, kBeams, 3);
  if (context.has_input(kBeams)) {
    expect_equal(context.shape(kBeams)[0] * context.shape(kBeams)[1], context.shape(kQuery)[0],
                 "the number of beams in cache_indirection and the batch size");
  }
  const Sym length = integer_elements(context, kPastLength, 1)[0];
  TINDRA_REQUIRE(!provably_less(length, 0) && !provably_less(capacity, length + new_keys), kRunFailed,
                 "past_sequence_length is {} and {} keys are new, but the past has room for {}", to_string(length),
                 to_string(new_keys), to_string(capacity));
  return length;
}

void infer(InferContext& context) {
  TINDRA_REQUIRE(context.has_input(kKey) && context.has_input(kValue), kUnsupported,
                 "packed queries, keys and values are not supported. Download the model's variant for the CPU");
  TINDRA_REQUIRE(context.has_input(kPastKey) == context.has_input(kPastValue), kInvalidModel,
                 "past_key and past_value must be given together");
  const DType type = expect_same_float(context, {kQuery, kKey, kValue, kInputBias, kScoreBias, kPastKey, kPastValue});
  expect_rank(context, kQuery, 3);
  expect_rank(context, kValue, context.rank(kKey));
  expect_rank(context, kPastKey, 4);
  const SymShape q = by_heads(context, kQuery);
  const SymShape k = by_heads(context, kKey);
  const SymShape v = by_heads(context, kValue);
  for (const int axis : {0, 1, 3}) expect_equal(q[axis], k[axis], "the batch, heads and head size of queries and keys");
  for (const int axis : {0, 1, 2}) expect_equal(k[axis], v[axis], "the batch, heads and length of keys and values");
  expect_shape(context, kInputBias, {q[1] * (2 * q[3] + v[3])});

  const Sym capacity = context.has_input(kPastKey) ? context.shape(kPastKey)[2] : 0;
  expect_shape(context, kPastKey, {q[0], q[1], capacity, q[3]});
  expect_shape(context, kPastValue, {q[0], q[1], capacity, v[3]});
  const SymShape scores{q[0], q[1], q[2], checked_past_length(context, capacity, k[2]) + k[2]};
  expect_padding(context, scores);
  expect_shape(context, kScoreBias, {Sym::unknown(), Sym::unknown(), scores[2], scores[3]});
  expect_broadcasts_to(context, kScoreBias, scores);

  const Sym present = context.has_input(kPastLength) && context.has_input(kPastKey) ? capacity : scores[3];
  context.set_output(kResult, type, SymShape{q[0], q[2], q[1] * v[3]});
  context.set_output(kPresentKey, type, SymShape{q[0], q[1], present, q[3]});
  context.set_output(kPresentValue, type, SymShape{q[0], q[1], present, v[3]});
  context.set_output(kScores, type, scores);
}

Sym flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  const InferContext context(node, inputs, {});
  const Sym keys = by_heads(context, kKey)[2] + (context.has_input(kPastKey) ? context.shape(kPastKey)[2] : 0);
  return 2 * keys * (product(context.shape(kQuery)) + product(outputs[0].shape.value_or(SymShape())));
}

class Writer {
 public:
  explicit Writer(Expansion& e)
      : e_(e),
        heads_(e.attributes().get_int("num_heads")),
        has_split_keys_(e.rank(kKey) == 4),
        fills_buffer_(e.has_input(kPastLength) && e.has_input(kPastKey)) {}

  void write() {
    // Few opsets have Attention, and onnxruntime's does not broadcast a mask over the queries.
    const bool has_operator = !e_.is_portable();
    const ValueId q = has_split_keys_ ? split(biased(kQuery), kQuery) : biased(kQuery);
    // Keys that are already split have been through the projection and its bias.
    const ValueId k = has_split_keys_ ? e_.input(kKey) : biased(kKey);
    const ValueId v = has_split_keys_ ? e_.input(kValue) : biased(kValue);
    Attributes attributes = {{"q_num_heads", heads_}, {"kv_num_heads", heads_}};
    if (const float scale = e_.attributes().get_float("scale"); scale != 0) attributes.set("scale", scale);
    if (e_.has_output(kScores)) attributes.set("qk_matmul_output_mode", std::int64_t{2});
    ValueId mask = score_bias();
    if (e_.attributes().get_flag("unidirectional")) {
      const bool is_standard = provably_at_most(e_.shape(kKey)[key_axis()], e_.shape(kQuery)[1]);
      if (is_standard && !e_.has_output(kScores) && has_operator) {
        attributes.set("is_causal", std::int64_t{1});
      } else {
        mask = with_later_keys_hidden(mask);
      }
    }

    const bool gives_present = !fills_buffer_ && (e_.has_output(kPresentKey) || e_.has_output(kPresentValue));
    const int count = e_.has_output(kScores) ? 4 : gives_present ? 3 : 1;
    std::vector<ValueId> results =
        has_operator ? e_.add_with_outputs(count, "Attention", {q, k, v, mask, past(kPastKey), past(kPastValue)},
                                           std::move(attributes))
                     : spelled_out(q, k, v, mask);
    results.resize(4, ValueId::kNone);
    if (has_split_keys_ || !has_operator) {
      const std::int64_t width =
          (has_split_keys_ ? heads_ * e_.shape(kValue)[3] : e_.shape(kValue)[2]).constant().value_or(-1);
      results[kResult] = e_.add("Reshape", {swapped(results[kResult]), e_.list({0, 0, width})});
    }
    if (fills_buffer_ && e_.has_output(kPresentKey)) results[kPresentKey] = written_into(kPastKey, k);
    if (fills_buffer_ && e_.has_output(kPresentValue)) results[kPresentValue] = written_into(kPastValue, v);
    for (int i = 0; i < std::ssize(results); ++i) e_.set_output(i, results[i]);
  }

 private:
  static int source_of(int past) { return past == kPastKey ? kKey : kValue; }
  int key_axis() const { return has_split_keys_ ? 2 : 1; }
  ValueId number(float value) { return e_.number(value); }
  ValueId as_int64(ValueId value) { return e_.cast(value, DType::kInt64); }
  ValueId swapped(ValueId value) { return e_.transposed(value, {0, 2, 1, 3}); }
  ValueId split(ValueId value, int input) {
    const std::int64_t size = floor_div(e_.shape(input)[2], heads_).constant().value_or(-1);
    return swapped(e_.add("Reshape", {value, e_.list({0, 0, heads_, size})}));
  }
  ValueId start_of(ValueId value, std::int64_t axis, ValueId length) {
    return e_.add("Slice", {value, e_.list({0}), length, e_.list({axis})});
  }

  // Attention's four outputs, with the result still split into heads.
  std::vector<ValueId> spelled_out(ValueId q, ValueId k, ValueId v, ValueId mask) {
    const auto by_heads = [&](ValueId value, int input) { return has_split_keys_ ? value : split(value, input); };
    const auto after_past = [&](int input, ValueId fresh) {
      const ValueId heads = by_heads(fresh, source_of(input));
      if (!e_.has_input(input)) return e_.add("Identity", {heads});
      return e_.add("Concat", {past(input), heads}, {{"axis", std::int64_t{2}}});
    };
    double scale = e_.attributes().get_float("scale");
    if (scale == 0) {
      const std::optional<std::int64_t> width = e_.shape(kQuery)[2].constant();
      if (!width) fail(ErrorCode::kUnsupported, "the size of a head is unknown");
      scale = std::sqrt(static_cast<double>(heads_) / static_cast<double>(*width));
    }
    const ValueId keys = after_past(kPastKey, k);
    const ValueId values = after_past(kPastValue, v);
    // Scaling the queries first keeps float16 scores from overflowing.
    ValueId scores =
        e_.add("MatMul", {e_.add("Mul", {by_heads(q, kQuery), e_.number(scale)}), e_.transposed(keys, {0, 1, 3, 2})});
    if (mask != ValueId::kNone) scores = e_.add("Add", {scores, mask});
    return {e_.add("MatMul", {e_.add("Softmax", {scores}, {{"axis", std::int64_t{3}}}), values}), keys, values, scores};
  }

  // The bias holds those of the queries, the keys and the values, one after another.
  ValueId biased(int input) {
    if (!e_.has_input(kInputBias)) return e_.input(input);
    const ValueId start = e_.add("Mul", {e_.size(kQuery, 2), e_.list({input - kQuery})});
    const ValueId part = e_.add("Slice", {e_.input(kInputBias), start, e_.add("Add", {start, e_.size(input, 2)})});
    return e_.add("Add", {e_.input(input), part});
  }

  ValueId past_length() {
    if (fills_buffer_) return e_.add("Reshape", {as_int64(e_.input(kPastLength)), e_.list({1})});
    return e_.has_input(kPastKey) ? e_.size(kPastKey, 2) : e_.list({0});
  }

  ValueId key_count() { return e_.add("Add", {past_length(), e_.size(kKey, key_axis())}); }
  ValueId key_positions() { return e_.range(key_count()); }

  // In a beam search, each past token is read from the beam that cache_indirection names.
  ValueId past(int input) {
    if (!fills_buffer_) return e_.input(input);
    const ValueId filled = start_of(e_.input(input), 2, past_length());
    if (!e_.has_input(kBeams)) return filled;
    const ValueId first_beams = e_.add("Mul", {e_.range(e_.size(kBeams, 0)), e_.size(kBeams, 1)});
    const ValueId samples = e_.add("Add", {as_int64(start_of(e_.input(kBeams), 2, past_length())),
                                           e_.add("Unsqueeze", {first_beams, e_.list({1, 2})})});
    const ValueId rows = e_.add("Flatten", {samples}, {{"axis", std::int64_t{2}}});
    const ValueId sources = e_.add("Expand", {e_.add("Unsqueeze", {rows, e_.list({1, 3})}), e_.add("Shape", {filled})});
    return e_.add("GatherElements", {filled, sources});
  }

  ValueId written_into(int buffer, ValueId fresh) {
    return e_.add("TensorScatter", {e_.input(buffer), has_split_keys_ ? fresh : split(fresh, source_of(buffer)),
                                    e_.add("Expand", {past_length(), e_.size(kQuery, 0)})});
  }

  // Whether each key is a token and not padding, in a shape that broadcasts to the scores'.
  ValueId is_token() {
    const ValueId padding = e_.input(kPadding);
    if (e_.rank(kPadding) == 1) {
      const ValueId lengths = as_int64(start_of(padding, 0, e_.size(kQuery, 0)));
      return e_.add("Less", {key_positions(), e_.add("Unsqueeze", {lengths, e_.list({1, 2, 3})})});
    }
    // ONNX's Attention would take a mask that is too short to hide the keys beyond it.
    const ValueId whole = e_.add("Expand", {padding, key_count()});
    const ValueId marks = e_.add("Unsqueeze", {whole, e_.list(e_.rank(kPadding) == 2 ? Ints{1, 2} : Ints{1})});
    return e_.add("Greater", {marks, e_.constant(Tensor::of<std::int32_t>({}, {0}))});
  }

  // Padding only lowers a score, so a sample that is all padding still attends to it.
  ValueId score_bias() {
    if (!e_.has_input(kPadding)) return e_.input(kScoreBias);
    const ValueId lowered =
        e_.add("Where", {is_token(), number(0), number(e_.attributes().get_float("mask_filter_value"))});
    return e_.has_input(kScoreBias) ? e_.add("Add", {e_.input(kScoreBias), lowered}) : lowered;
  }

  // Where there are more new keys than queries, onnxruntime lets the last query see them all.
  ValueId with_later_keys_hidden(ValueId bias) {
    const ValueId queries = e_.add("Unsqueeze", {e_.range(e_.size(kQuery, 1)), e_.list({1})});
    const ValueId counts = e_.add("Add", {queries, e_.list({1})});
    const ValueId is_last = e_.add("Equal", {counts, e_.size(kQuery, 1)});
    const ValueId is_earlier = e_.add("Less", {key_positions(), e_.add("Add", {counts, past_length()})});
    return e_.add("Where", {e_.add("Or", {is_earlier, is_last}), bias != ValueId::kNone ? bias : number(0),
                            number(std::numeric_limits<float>::lowest())});
  }

  Expansion& e_;
  std::int64_t heads_;
  bool has_split_keys_;
  bool fills_buffer_;
};

}  // namespace
}  // namespace tindra::mha

namespace tindra {

void register_multi_head_attention(OpRegistry& registry) {
  registry.add({.name = "MultiHeadAttention",
                .signature = "query, key?, value?, bias?, key_padding_mask?, attention_bias?, past_key?, past_value?, "
                             "past_sequence_length?, cache_indirection? -> output, present_key?, present_value?, qk? | "
                             "mask_filter_value:float=-10000, num_heads:int!, scale:float=0, unidirectional:int=0",
                .infer = mha::infer,
                .compute = compute_by_expansion,
                .traits = kFusion,
                .flops = mha::flops,
                .domain = kContribDomain,
                .expand = [](Expansion& e) { mha::Writer(e).write(); }});
}

}  // namespace tindra
