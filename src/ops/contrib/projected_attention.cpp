// onnxruntime's Attention and QAttention: one product that gives the queries, keys and values, and MultiHeadAttention.

#include <algorithm>
#include <array>
#include <limits>

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra::projected {
namespace {

enum Input : std::uint8_t { kInput, kWeights, kBias };
enum Output : std::uint8_t { kResult, kPresent };

// The inputs in which the two operators differ. The first two are given by their places.
struct Slots {
  int mask;
  int past;
  ValueId score_bias = ValueId::kNone;
  ValueId past_length = ValueId::kNone;
};

class Writer {
 public:
  Writer(Expansion& e, const Slots& slots) : e_(e), slots_(slots) {
    TINDRA_REQUIRE(!e.attributes().get_flag("do_rotary"), kUnsupported,
                   "'do_rotary' is not supported, as on onnxruntime's CPU");
    TINDRA_REQUIRE(e.rank(kInput) == 3 && e.rank(kWeights) == 2, kRunFailed,
                   "the input must have rank 3, and the weights rank 2");
    TINDRA_REQUIRE(!e.has_input(slots.past) || (e.rank(slots.past) == 5 && !differ(e.shape(slots.past)[0], 2)),
                   kRunFailed, "the past must have the shape [2, batch, heads, tokens, head size]");
  }

  void write(ValueId product) {
    const ValueId joined = e_.plus_input(product, kBias);
    const std::array<ValueId, 4> cuts = feature_cuts();
    const auto part = [&](int i) { return slice(joined, 2, cuts[i], cuts[i + 1]); };
    std::vector inputs = {part(0),           part(1), part(2), ValueId::kNone,    padding(),
                          slots_.score_bias, past(0), past(1), slots_.past_length};

    Attributes attributes;
    for (const std::string_view name : {"mask_filter_value", "num_heads", "scale", "unidirectional"}) {
      if (const AttributeValue* given = e_.attributes().find(name)) attributes.set(name, *given);
    }
    const std::vector<ValueId> results =
        e_.add_node(e_.has_output(kPresent) ? 3 : 1, onnx_operators().type(kContribDomain, "MultiHeadAttention", 1),
                    std::move(inputs), std::move(attributes));
    e_.set_output(kResult, results[0]);
    if (!e_.has_output(kPresent)) return;
    const auto stacked = [&](ValueId half) { return e_.add("Unsqueeze", {half, e_.list({0})}); };
    e_.set_output(kPresent, e_.add("Concat", {stacked(results[1]), stacked(results[2])}, {{"axis", std::int64_t{0}}}));
  }

 private:
  ValueId slice(ValueId value, std::int64_t axis, ValueId start, ValueId end) {
    return e_.add("Slice", {value, start, end, e_.list({axis})});
  }

  std::array<ValueId, 4> feature_cuts() {
    const Sym columns = e_.shape(kWeights)[1];
    Ints sizes = e_.attributes().get_ints("qkv_hidden_sizes", {});
    if (sizes.empty()) {
      const Sym third = expect_divisible(columns, 3, "columns of the weights");
      if (!third.is_constant()) {
        const ValueId all = e_.size(kWeights, 1);
        const ValueId first = e_.add("Div", {all, e_.list({3})});
        return {e_.list({0}), first, e_.add("Add", {first, first}), all};
      }
      sizes.assign(3, third.value());
    }
    const auto is_size = [](std::int64_t size) { return size > 0 && size <= std::numeric_limits<std::int32_t>::max(); };
    TINDRA_REQUIRE(sizes.size() == 3 && std::ranges::all_of(sizes, is_size), kInvalidModel,
                   "'qkv_hidden_sizes' must be three positive sizes");
    const std::int64_t total = sizes[0] + sizes[1] + sizes[2];
    expect_equal(columns, total, "the columns of the weights and the sum of 'qkv_hidden_sizes'");
    return {e_.list({0}), e_.list({sizes[0]}), e_.list({sizes[0] + sizes[1]}), e_.list({total})};
  }

  ValueId past(std::int64_t half) {
    if (!e_.has_input(slots_.past)) return ValueId::kNone;
    return e_.add("Gather", {e_.input(slots_.past), e_.constant(Tensor::of<std::int64_t>({}, {half}))});
  }

  ValueId past_length() {
    if (slots_.past_length != ValueId::kNone)
      return e_.add("Reshape", {e_.cast(slots_.past_length, DType::kInt64), e_.list({1})});
    return e_.has_input(slots_.past) ? e_.size(slots_.past, 3) : e_.list({0});
  }
  ValueId total_length() { return e_.add("Add", {past_length(), e_.size(kInput, 1)}); }

  // The mask, in a form that MultiHeadAttention takes.
  ValueId padding() {
    const ValueId mask = e_.input(slots_.mask);
    if (mask == ValueId::kNone) return mask;
    const SymShape& shape = e_.shape(slots_.mask);
    if (shape.size() == 1) return shape[0] == e_.shape(kInput)[0] ? mask : between_starts_and_ends();
    // One value for all keys lowers all scores alike.
    if (shape.size() == 2 && shape[1] == 1) return ValueId::kNone;
    if (shape.size() != 4) return mask;
    // A square for the longest text.
    const ValueId rows = slice(e_.add("Squeeze", {mask, e_.list({1})}), 1, past_length(), total_length());
    return slice(rows, 2, e_.list({0}), total_length());
  }

  // A list of each sample's end, followed by its start if it is twice as long as the batch.
  ValueId between_starts_and_ends() {
    const ValueId batch = e_.size(kInput, 0);
    const ValueId list = e_.cast(e_.input(slots_.mask), DType::kInt64);
    const auto column = [&](ValueId start) {
      return e_.add("Unsqueeze", {slice(list, 0, start, e_.add("Add", {start, batch})), e_.list({1})});
    };
    const ValueId has_starts =
        e_.cast(e_.add("Equal", {e_.size(slots_.mask, 0), e_.add("Add", {batch, batch})}), DType::kInt64);
    const ValueId starts = e_.add("Mul", {column(e_.add("Mul", {batch, has_starts})), has_starts});
    const ValueId keys = e_.range(total_length());
    const ValueId has_started = e_.add("Not", {e_.add("Less", {keys, starts})});
    return e_.cast(e_.add("And", {has_started, e_.add("Less", {keys, column(e_.list({0}))})}), DType::kInt32);
  }

  Expansion& e_;
  Slots slots_;
};

void expand_attention(Expansion& e) {
  enum : std::uint8_t { kMask = 3, kPast, kScoreBias, kPastLength };
  const bool fills_buffer = e.attributes().get_flag("past_present_share_buffer") && e.has_input(kPast);
  TINDRA_REQUIRE(!fills_buffer || e.has_input(kPastLength), kInvalidModel,
                 "'past_present_share_buffer' needs past_sequence_length");
  Writer writer(e, {kMask, kPast, e.input(kScoreBias), fills_buffer ? e.input(kPastLength) : ValueId::kNone});
  writer.write(e.add("MatMul", {e.input(kInput), e.input(kWeights)}));
}

void expand_quantized_attention(Expansion& e) {
  enum : std::uint8_t { kInputScale = 3, kWeightScale, kMask, kInputZero, kWeightZero, kPast };
  Writer writer(e, {kMask, kPast});
  writer.write(add_scaled_product(e, {e.input(kInput), e.input(kInputScale), e.input(kInputZero)},
                                  {e.input(kWeights), e.input(kWeightScale), e.input(kWeightZero)}, e.type(kBias)));
}

}  // namespace
}  // namespace tindra::projected

namespace tindra {

void register_projected_attention(OpRegistry& registry) {
#define TINDRA_PROJECTED_ATTENTION                                                           \
  " -> output, present? | do_rotary:int=0, mask_filter_value:float=-10000, num_heads:int!, " \
  "past_present_share_buffer:int=0, scale:float=0, unidirectional:int=0"
  registry.add(contrib_fusion(
      "Attention",
      "input, weights, bias?, mask_index?, past?, attention_bias?, past_sequence_length?" TINDRA_PROJECTED_ATTENTION
      ", qkv_hidden_sizes:ints, rotary_embedding_dim:int",
      projected::expand_attention));
  registry.add(contrib_fusion("QAttention",
                              "input, weight, bias, input_scale, weight_scale, mask_index?, input_zero_point?, "
                              "weight_zero_point?, past?" TINDRA_PROJECTED_ATTENTION ", qkv_hidden_sizes:ints",
                              projected::expand_quantized_attention,
                              [](const Node&) { return Quantization{.numbers = {0, 1}, .scales = {3, 4}}; }));
#undef TINDRA_PROJECTED_ATTENTION
}

}  // namespace tindra
