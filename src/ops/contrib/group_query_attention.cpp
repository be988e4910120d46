// Attention in which several query heads share each head of a cache of keys and values.

#include "ops/contrib/group_query_attention.hpp"

#include <cmath>

#include "base/checked.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matrix_product.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"

namespace tindra::gqa {

Settings::Settings(const Attributes& attributes, std::int64_t head_size)
    : heads(attributes.get_int("num_heads")),
      kv_heads(attributes.get_int("kv_num_heads")),
      scale(attributes.get_float("scale")),
      softcap(std::max(attributes.get_float("softcap"), 0.0F)),
      window(attributes.get_int("local_window_size")),
      is_causal(attributes.get_flag("causal")),
      is_smooth(attributes.get_int("smooth_softmax") == 1),
      rotates(attributes.get_flag("do_rotary")),
      is_interleaved(attributes.get_flag("rotary_interleaved")) {
  if (scale == 0) scale = 1 / std::sqrt(static_cast<double>(head_size));
}

namespace {

// Tokens go in batches, each of which frees all the room that the cache has beyond its window.
std::int64_t evicted_of(const Lengths& lengths, std::int64_t tokens) {
  const std::int64_t excess = std::max<std::int64_t>(tokens - lengths.past_capacity, 0);
  return round_up(excess, lengths.past_capacity - lengths.cached_window + 1);
}

}  // namespace

void drop_keys(const Tensor& staged, std::span<const Sample> samples, std::byte* present, std::int64_t capacity) {
  const Shape& shape = staged.shape();
  const std::int64_t row = shape[3] * static_cast<std::int64_t>(size_of(staged.type()));
  for (std::int64_t head = 0; head < shape[0] * shape[1]; ++head, present += capacity * row) {
    const Sample& sample = samples[head / shape[1]];
    const std::byte* const first = staged.bytes().data() + head * shape[2] * row;
    std::fill(std::copy(first + sample.dropped * row, first + sample.keys * row, present), present + capacity * row,
              std::byte{0});
  }
}

Sample sample_lengths(const Lengths& lengths, std::int64_t sample) {
  const std::int64_t keys = std::int64_t{lengths.last_keys[sample]} + 1;
  TINDRA_REQUIRE(keys >= 1 && keys <= lengths.total, kRunFailed,
                 "seqlens_k gives sample {} a length of {}, which must be from 1 to total_sequence_length, {}", sample,
                 keys, lengths.total);
  const std::int64_t queries = lengths.query_counts.empty() ? lengths.queries : lengths.query_counts[sample];
  TINDRA_REQUIRE(queries >= 0 && queries <= lengths.queries, kRunFailed,
                 "query_seqlens gives sample {} {} tokens, but the query has {}", sample, queries, lengths.queries);
  const std::int64_t first_position = lengths.is_first_prompt() ? 0 : keys - queries;
  TINDRA_REQUIRE(first_position >= 0, kRunFailed,
                 "seqlens_k gives sample {} a length of {}, which is less than its {} new tokens", sample, keys,
                 queries);
  const std::int64_t past = lengths.new_keys == 0 ? keys : first_position;
  if (lengths.evicts()) {
    const std::int64_t evicted = evicted_of(lengths, past);
    TINDRA_REQUIRE(evicted <= first_position, kRunFailed, "sample {} has more queries than its windowed cache has keys",
                   sample);
    return {past - evicted, keys - evicted, first_position - evicted,
            queries,        evicted,        evicted_of(lengths, keys) - evicted};
  }
  TINDRA_REQUIRE(past <= lengths.past_capacity, kRunFailed,
                 "seqlens_k gives sample {} a length of {}, which needs {} past tokens, but the past holds {}", sample,
                 keys, past, lengths.past_capacity);
  return {past, keys, first_position, queries};
}

std::int64_t rotary_row(const Lengths& lengths, std::span<const std::int64_t> positions, std::int64_t rows,
                        std::int64_t index, const Sample& sample, std::int64_t token) {
  std::int64_t start = sample.evicted + sample.first_position;
  std::int64_t offset = token;
  if (!positions.empty() && lengths.is_first_prompt()) {
    // As in onnxruntime, every sample of a first prompt counts on from the very first id.
    start = positions[0];
  } else if (!positions.empty()) {
    start = positions[index * lengths.queries + token];
    offset = 0;
  }
  const bool starts_inside = start >= 0 && start < rows;
  TINDRA_REQUIRE(starts_inside && start + offset < rows, kRunFailed,
                 "the position {} is outside the rotary caches, which hold {}", starts_inside ? start + offset : start,
                 rows);
  return start + offset;
}

namespace {

enum class ShownScores : std::uint8_t { kNone, kBeforeSoftmax, kAfterSoftmax };

std::int64_t cached_window_of(const Attributes& attributes) {
  return attributes.get_flag("sliding_window_cache") ? attributes.get_int("local_window_size") : 0;
}

// As Lengths::present_length.
Sym present_length(Sym past, Sym total, std::int64_t cached_window) {
  if (cached_window == 0) return max(past, total);
  return provably_at_most(cached_window, past) ? past
         : provably_less(past, cached_window)  ? max(past, total)
                                               : Sym::unknown();
}

void expect_supported_settings(const InferContext& context) {
  const Attributes& attributes = context.attributes();
  if (attributes.get_flag("sliding_window_cache")) {
    TINDRA_REQUIRE(attributes.get_int("local_window_size") > 0, kInvalidModel,
                   "a windowed cache ('sliding_window_cache') needs a positive 'local_window_size'");
    TINDRA_REQUIRE(!context.has_output(kScores), kUnsupported, "output_qk is not supported with a windowed cache");
  }
  TINDRA_REQUIRE(attributes.get_string("k_quant_type") == "NONE" && attributes.get_string("v_quant_type") == "NONE" &&
                     !context.has_input(kKeyScale) && !context.has_input(kValueScale),
                 kUnsupported,
                 "a quantised cache ('k_quant_type', 'v_quant_type', k_scale and v_scale) is not supported. Download a "
                 "variant of the model whose cache holds floats");
  TINDRA_REQUIRE(attributes.get_flag("causal") || attributes.get_int("local_window_size") < 0, kInvalidModel,
                 "'local_window_size' needs 'causal'");
  const std::int64_t shown = attributes.get_int("qk_output");
  TINDRA_REQUIRE(shown >= 0 && shown <= 2, kInvalidModel, "'qk_output' must be 0 to 2, not {}", shown);
  TINDRA_REQUIRE(shown != 0 || !context.has_output(kScores), kInvalidModel, "output_qk needs 'qk_output' of 1 or 2");
  const auto expect_together = [&](int a, int b, std::string_view names) {
    TINDRA_REQUIRE(context.has_input(a) == context.has_input(b), kInvalidModel, "{} must be given together", names);
  };
  expect_together(kKey, kValue, "key and value");
  expect_together(kPastKey, kPastValue, "past_key and past_value");
  expect_together(kCosines, kSines, "cos_cache and sin_cache");
  expect_together(kQueryNorm, kKeyNorm, "q_norm_weight and k_norm_weight");
}

void expect_rotary_inputs(const InferContext& context, Sym head_size) {
  if (!context.attributes().get_flag("do_rotary")) return;
  TINDRA_REQUIRE(context.has_input(kCosines), kInvalidModel, "'do_rotary' needs cos_cache and sin_cache");
  expect_rank(context, kCosines, 2);
  expect_shape(context, kSines, context.shape(kCosines));
  const Sym pairs = context.shape(kCosines)[1];
  TINDRA_REQUIRE(!provably_less(head_size, 2 * pairs), kRunFailed,
                 "the rotary caches turn {} pairs of features, but a head has the size {}", to_string(pairs),
                 to_string(head_size));
  expect_type(context, kPositions, {DType::kInt64});
  expect_shape(context, kPositions, {context.shape(kQuery)[0], context.shape(kQuery)[1]});
}

// Gives total_sequence_length, as far as it is known.
Sym checked_total_length(const InferContext& context, Sym past, Sym new_keys) {
  const Sym batch = context.shape(kQuery)[0];
  const Sym queries = context.shape(kQuery)[1];
  for (const int input : {kLastKeys, kTotalLength, kQueryCounts}) expect_type(context, input, {DType::kInt32});
  // Older exporters give seqlens_k the shape [batch, 1].
  expect_equal(product(context.shape(kLastKeys)), batch, "the size of seqlens_k and the batch size");
  expect_shape(context, kQueryCounts, {batch});
  TINDRA_REQUIRE(!differ(new_keys, queries) || !differ(new_keys, 0), kRunFailed,
                 "there are {} new keys, but there must be one for each of the {} queries, or none",
                 to_string(new_keys), to_string(queries));
  const Sym total = integer_elements(context, kTotalLength, 1)[0];
  TINDRA_REQUIRE(!provably_less(total, queries), kRunFailed,
                 "total_sequence_length is {}, which is less than the {} new tokens", to_string(total),
                 to_string(queries));
  const bool may_evict =
      cached_window_of(context.attributes()) > 0 && !provably_less(past, cached_window_of(context.attributes()));
  TINDRA_REQUIRE(may_evict || context.has_input(kQueryCounts) || !provably_less(past + new_keys, total), kRunFailed,
                 "total_sequence_length is {}, but the past holds {} tokens and {} are new", to_string(total),
                 to_string(past), to_string(new_keys));
  return total;
}

Sym head_size_of(const InferContext& context) {
  const Sym heads = positive_int(context.attributes(), "num_heads");
  const Sym kv_heads = positive_int(context.attributes(), "kv_num_heads");
  TINDRA_REQUIRE(std::max(heads.value(), kv_heads.value()) <= kMaxInputDimension, kLimitExceeded,
                 "there are too many heads");
  expect_divisible(heads, kv_heads, "query heads");
  const Sym size = expect_divisible(context.shape(kQuery)[2], context.has_input(kKey) ? heads : heads + 2 * kv_heads,
                                    "features of the query");
  TINDRA_REQUIRE(size.highest() > 0, kRunFailed, "the query has no features");
  return size;
}

void infer(InferContext& context) {
  expect_supported_settings(context);
  const DType type = expect_same_float(
      context, {kQuery, kKey, kValue, kPastKey, kPastValue, kCosines, kSines, kBias, kSinks, kQueryNorm, kKeyNorm});
  for (const int input : {kQuery, kKey}) expect_rank(context, input, 3);
  expect_rank(context, kPastKey, 4);
  const Sym size = head_size_of(context);
  const Sym heads = context.attributes().get_int("num_heads");
  const Sym kv_heads = context.attributes().get_int("kv_num_heads");
  const Sym batch = context.shape(kQuery)[0];
  const Sym queries = context.shape(kQuery)[1];
  const Sym new_keys = context.has_input(kKey) ? context.shape(kKey)[1] : queries;
  const Sym past = context.has_input(kPastKey) ? context.shape(kPastKey)[2] : 0;
  for (const int input : {kKey, kValue}) expect_shape(context, input, {batch, new_keys, kv_heads * size});
  for (const int input : {kPastKey, kPastValue}) expect_shape(context, input, {batch, kv_heads, past, size});
  for (const int input : {kQueryNorm, kKeyNorm}) expect_shape(context, input, {size});
  expect_shape(context, kSinks, {heads});
  expect_rotary_inputs(context, size);
  const Sym total = checked_total_length(context, past, new_keys);
  const SymShape scores{batch, heads, queries, total};
  expect_shape(context, kBias, {Sym::unknown(), Sym::unknown(), queries, total});
  expect_broadcasts_to(context, kBias, scores);

  context.set_output(kResult, type, SymShape{batch, queries, heads * size});
  for (const int output : {kPresentKey, kPresentValue})
    context.set_output(
        output, type,
        SymShape{batch, kv_heads, present_length(past, total, cached_window_of(context.attributes())), size});
  context.set_output(kScores, type, scores);
}

template <class T>
std::span<const T> values_or_none(const ComputeContext& context, int input) {
  return context.has_input(input) ? context.input(input).values<T>() : std::span<const T>();
}

// One call of the reference implementation.
class Call {
 public:
  explicit Call(ComputeContext& context)
      : context_(context),
        size_(context.output().shape()[2] / context.attributes().get_int("num_heads")),
        settings_(context.attributes(), size_),
        lengths_{.queries = context.input(kQuery).shape()[1],
                 .new_keys = context.input(context.has_input(kKey) ? kKey : kQuery).shape()[1],
                 .past_capacity = context.has_input(kPastKey) ? context.input(kPastKey).shape()[2] : 0,
                 .total = scalar_int(context.input(kTotalLength)),
                 .last_keys = values_or_none<std::int32_t>(context, kLastKeys),
                 .query_counts = values_or_none<std::int32_t>(context, kQueryCounts),
                 .cached_window = cached_window_of(context.attributes())},
        capacity_(lengths_.present_length() + (lengths_.evicts() ? lengths_.new_keys : 0)),
        sinks_(doubles_or(context, kSinks, settings_.is_smooth ? settings_.heads : 0)),
        bias_(doubles_or(context, kBias, 0)) {
    for (std::int64_t i = 0; i < std::ssize(lengths_.last_keys); ++i) samples_.push_back(sample_lengths(lengths_, i));
  }

  void compute() {
    const Tensor keys = present(kKey, kPastKey, kPresentKey);
    const Tensor values = present(kValue, kPastValue, kPresentValue);
    Doubles y = scratch_doubles(context_.output().shape());
    Doubles shown = context_.has_output(kScores) ? scratch_doubles(context_.output(kScores).shape()) : Doubles();
    context_.threads().run(std::ssize(samples_) * settings_.heads, [&](std::int64_t task, int) {
      const std::int64_t index = task / settings_.heads;
      const std::int64_t head = task % settings_.heads;
      const std::int64_t first = task / (settings_.heads / settings_.kv_heads) * capacity_ * size_;
      const Doubles k = to_doubles(keys.part(first, {samples_[index].keys, size_}));
      const Doubles v = to_doubles(values.part(first, {samples_[index].keys, size_}));
      for (std::int64_t token = 0; token < samples_[index].queries; ++token) {
        const KeyRange seen = visible_keys(settings_, samples_[index], token);
        if (seen.first == seen.end) continue;
        double* row = shown.empty() ? nullptr : &shown[(task * lengths_.queries + token) * lengths_.total];
        const Doubles weights = weigh({index, head, token}, k, seen, row);
        double* result = &y[((index * lengths_.queries + token) * settings_.heads + head) * size_];
        add_product({weights.data(), 0}, {&v[seen.first * size_], size_}, {result, size_},
                    {1, size_, seen.end - seen.first});
      }
    });
    assign(context_.output(), y);
    if (context_.has_output(kScores)) assign(context_.output(kScores), shown);
  }

 private:
  struct Place {
    std::int64_t sample;
    std::int64_t head;
    std::int64_t token;
  };

  // One head of a new query, key or value, after its norm and rotation.
  Doubles fresh(int input, const Place& at) const {
    const bool is_packed = !context_.has_input(kKey);
    const Tensor& source = context_.input(is_packed ? kQuery : input);
    const std::int64_t earlier =
        is_packed && input != kQuery ? settings_.heads + (input - kKey) * settings_.kv_heads : 0;
    const std::int64_t row = at.sample * source.shape()[1] + at.token;
    Doubles x = to_doubles(source.part(row * source.shape()[2] + (earlier + at.head) * size_, {size_}));
    if (input == kValue) return x;
    if (context_.has_input(kQueryNorm)) normalize(x, input == kQuery);
    if (settings_.rotates) rotate(x, at);
    return x;
  }

  void normalize(Doubles& x, bool is_query) const {
    const Attributes& attributes = context_.attributes();
    const double epsilon =
        attributes.get_float(is_query ? "q_norm_epsilon" : "k_norm_epsilon", attributes.get_float("qk_norm_epsilon"));
    const Doubles weights = to_doubles(context_.input(is_query ? kQueryNorm : kKeyNorm));
    double squares = 0;
    for (const double value : x) squares += value * value;
    const double deviation = std::sqrt(squares / static_cast<double>(size_) + epsilon);
    for (std::int64_t i = 0; i < size_; ++i) x[i] *= weights[i] / deviation;
  }

  void rotate(Doubles& x, const Place& at) const {
    const Shape& cache = context_.input(kCosines).shape();
    const std::int64_t pairs = cache[1];
    const std::int64_t row = rotary_row(lengths_, values_or_none<std::int64_t>(context_, kPositions), cache[0],
                                        at.sample, samples_[at.sample], at.token);
    const Doubles cosines = to_doubles(context_.input(kCosines).part(row * pairs, {pairs}));
    const Doubles sines = to_doubles(context_.input(kSines).part(row * pairs, {pairs}));
    for (std::int64_t i = 0; i < pairs; ++i) {
      double& real = x[settings_.is_interleaved ? 2 * i : i];
      double& imaginary = x[settings_.is_interleaved ? 2 * i + 1 : pairs + i];
      const double turned = cosines[i] * real - sines[i] * imaginary;
      imaginary = sines[i] * real + cosines[i] * imaginary;
      real = turned;
    }
  }

  // New keys are read back from the cache, in its type, so that a token is the same in this call as in later ones.
  Tensor present(int input, int past_input, int output) {
    const std::int64_t heads = std::ssize(samples_) * settings_.kv_heads;
    Tensor cache = context_.has_output(output) && !lengths_.evicts()
                       ? context_.output(output)
                       : Tensor(context_.output().type(), {std::ssize(samples_), settings_.kv_heads, capacity_, size_});
    std::fill_n(static_cast<std::byte*>(cache.mutable_raw()), cache.byte_size(), std::byte{0});
    for (std::int64_t head = 0; head < heads; ++head) {
      const std::int64_t index = head / settings_.kv_heads;
      const Sample& sample = samples_[index];
      if (sample.past > 0) {
        copy_run(context_.input(past_input), head * lengths_.past_capacity * size_, cache, head * capacity_ * size_,
                 sample.past * size_);
      }
      for (std::int64_t token = 0; token < sample.keys - sample.past; ++token) {
        const Tensor row = Tensor::of({size_}, fresh(input, {index, head % settings_.kv_heads, token}));
        copy_run(convert(row, cache.type()), 0, cache, (head * capacity_ + sample.past + token) * size_, size_);
      }
    }
    if (context_.has_output(output) && lengths_.evicts())
      drop_keys(cache, samples_, static_cast<std::byte*>(context_.output(output).mutable_raw()),
                lengths_.past_capacity);
    return cache;
  }

  // The weights of the keys that one query sees. `shown` is its row of output_qk, or null.
  Doubles weigh(const Place& at, const Doubles& keys, KeyRange seen, double* shown) const {
    const std::int64_t count = seen.end - seen.first;
    Doubles scores(count);
    const auto reach = [&](ShownScores stage) {
      if (shown != nullptr && stage == static_cast<ShownScores>(context_.attributes().get_int("qk_output")))
        std::copy_n(scores.begin(), count, shown + seen.first);
    };
    const Doubles query = fresh(kQuery, at);
    add_product({query.data(), size_}, {&keys[seen.first * size_], 1, size_}, {scores.data(), count},
                {1, count, size_});
    for (double& score : scores) {
      score *= settings_.scale;
      if (settings_.softcap > 0) score = settings_.softcap * std::tanh(score / settings_.softcap);
    }
    if (!bias_.empty()) {
      const Shape& shape = context_.input(kBias).shape();
      const std::int64_t row = (at.sample % shape[0] * shape[1] + at.head % shape[1]) * shape[2] + at.token;
      for (std::int64_t i = 0; i < count; ++i)
        scores[i] += bias_[row * shape[3] + samples_[at.sample].evicted + seen.first + i];
    }
    reach(ShownScores::kBeforeSoftmax);
    if (!sinks_.empty()) scores.push_back(sinks_[at.head]);
    if (std::ranges::count(scores, -std::numeric_limits<double>::infinity()) == std::ssize(scores)) {
      std::ranges::fill(scores, 0);  // As Attention gives for a fully masked query.
    } else {
      softmax_in_place(scores);
    }
    reach(ShownScores::kAfterSoftmax);
    return scores;
  }

  ComputeContext& context_;
  std::int64_t size_;
  Settings settings_;
  Lengths lengths_;
  std::int64_t capacity_;  // Of the present, before it drops any keys.
  Doubles sinks_;
  Doubles bias_;
  std::vector<Sample> samples_;
};

void compute(ComputeContext& context) { Call(context).compute(); }

// Like Attention's count, this takes no account of the keys that a mask hides.
Sym flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  const InferContext context(node, inputs, {});
  Sym keys = integer_elements(context, kTotalLength, 1)[0];
  if (!keys.is_known())
    keys = context.shape(kQuery)[1] + (context.has_input(kPastKey) ? context.shape(kPastKey)[2] : 0);
  return 4 * keys * product(outputs[0].shape.value_or(SymShape()));
}

}  // namespace
}  // namespace tindra::gqa

namespace tindra {

void register_group_query_attention(OpRegistry& registry) {
  registry.add({.name = "GroupQueryAttention",
                .signature =
                    "query, key?, value?, past_key?, past_value?, seqlens_k, total_sequence_length, cos_cache?, "
                    "sin_cache?, position_ids?, attention_bias?, head_sink?, k_scale?, v_scale?, q_norm_weight?, "
                    "k_norm_weight?, query_seqlens? -> output, present_key?, present_value?, output_qk? | "
                    "causal:int=1, do_rotary:int=0, k_norm_epsilon:float, k_quant_type:string=NONE, "
                    "kv_cache_bit_width:int=0, kv_num_heads:int!, local_window_size:int=-1, num_heads:int!, "
                    "q_norm_epsilon:float, qk_norm_epsilon:float=1e-6, qk_output:int=0, rotary_interleaved:int=0, "
                    "scale:float=0, sliding_window_cache:int=0, smooth_softmax:int=0, softcap:float=0, "
                    "v_quant_type:string=NONE",
                .infer = gqa::infer,
                .compute = gqa::compute,
                .flops = gqa::flops,
                .domain = kContribDomain});
}

}  // namespace tindra
