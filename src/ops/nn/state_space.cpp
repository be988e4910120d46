// Layers that carry a state of fixed size from token to token, in place of a cache of keys and values.

#include <algorithm>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matrix_product.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"

namespace tindra {
namespace {

enum class UpdateRule : std::uint8_t { kGatedDelta, kGated, kDelta, kLinear };
constexpr int kPastState = 3;
constexpr int kDecay = 4;
constexpr int kUpdateRate = 5;

// The input is [batch, tokens, one of two widths].
void expect_per_token(const InferContext& context, int input, Sym width, Sym other_width) {
  if (!context.has_input(input)) return;
  expect_rank(context, input, 3);
  const SymShape& query = context.shape(0);
  expect_shape(context, input,
               {query[0], query[1], differ(context.shape(input)[2], width) ? other_width : Sym::unknown()});
}

void infer_linear_attention(InferContext& context) {
  const DType type = expect_same_float(context, {0, 1, 2, kDecay, kUpdateRate});
  expect_float(context, {kPastState});
  const auto rule =
      choice_of<UpdateRule>(context.attributes(), "update_rule", {"gated_delta", "gated", "delta", "linear"});
  TINDRA_REQUIRE(context.has_input(kDecay) == (rule == UpdateRule::kGatedDelta || rule == UpdateRule::kGated),
                 kInvalidModel, "the gated rules, and only they, take the input decay");
  TINDRA_REQUIRE(context.has_input(kUpdateRate) == (rule == UpdateRule::kGatedDelta || rule == UpdateRule::kDelta),
                 kInvalidModel, "the delta rules, and only they, take the input beta");
  const std::int64_t query_heads = positive_int(context.attributes(), "q_num_heads");
  const std::int64_t heads = positive_int(context.attributes(), "kv_num_heads");
  expect_divisible(query_heads, heads, "query heads");
  expect_rank(context, 0, 3);
  const SymShape& query = context.shape(0);
  const Sym key_size = expect_divisible(query[2], query_heads, "query features");
  expect_shape(context, 1, {query[0], query[1], heads * key_size});
  expect_shape(context, 2, {query[0], query[1], Sym::unknown()});
  const Sym value_size = expect_divisible(context.shape(2)[2], heads, "value features");
  const SymShape state{query[0], heads, key_size, value_size};
  expect_shape(context, kPastState, state);
  expect_per_token(context, kDecay, heads, heads * key_size);
  expect_per_token(context, kUpdateRate, heads, 1);
  context.set_output(0, type, SymShape{query[0], query[1], query_heads * value_size});
  context.set_output(1, context.has_input(kPastState) ? context.type(kPastState) : type, state);
}

void compute_linear_attention(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  const std::int64_t heads = context.attributes().get_int("kv_num_heads");
  const std::int64_t group = context.attributes().get_int("q_num_heads") / heads;
  const std::int64_t key_size = shape[2] / heads / group;
  const std::int64_t value_size = context.input(2).shape()[2] / heads;
  const double given_scale = context.attributes().get_float("scale");
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(key_size));
  const Doubles q = to_doubles(context.input(0));
  const Doubles k = to_doubles(context.input(1));
  const Doubles decay = doubles_or(context, kDecay, 0);
  const Doubles rates = doubles_or(context, kUpdateRate, 0);
  Doubles v = to_doubles(context.input(2));
  Doubles states = context.has_input(kPastState) ? to_doubles(context.input(kPastState))
                                                 : scratch_doubles({shape[0], heads, key_size, value_size});
  Doubles y = scratch_doubles(context.output().shape());

  context.threads().run(shape[0] * heads, [&](std::int64_t task, int) {
    double* state = states.data() + task * key_size * value_size;
    for (std::int64_t t = 0; t < shape[1]; ++t) {
      const std::int64_t token = task / heads * shape[1] + t;
      const std::int64_t head = token * heads + task % heads;
      const double* key = k.data() + head * key_size;
      double* value = v.data() + head * value_size;
      for (std::int64_t i = 0; !decay.empty() && i < key_size; ++i) {
        const double kept = std::exp(decay[decay.size() == k.size() ? head * key_size + i : head]);
        for (double& entry : std::span(state + i * value_size, value_size)) entry *= kept;
      }
      if (!rates.empty()) {
        Doubles recalled(value_size);
        add_product({key, key_size}, {state, value_size}, {recalled.data(), value_size}, {1, value_size, key_size});
        const double rate = rates[context.input(kUpdateRate).shape()[2] == 1 ? token : head];
        for (std::int64_t j = 0; j < value_size; ++j) value[j] = rate * (value[j] - recalled[j]);
      }
      add_product({key, 1}, {value, value_size}, {state, value_size}, {key_size, value_size, 1});
      add_product({q.data() + head * group * key_size, key_size}, {state, value_size},
                  {y.data() + head * group * value_size, value_size}, {group, value_size, key_size});
    }
  });
  for (double& value : y) value *= scale;
  assign(context.output(), y);
  if (context.has_output(1)) assign(context.output(1), states);
}

bool applies_silu(const Attributes& attributes) {
  return choice_index(attributes, "activation", {"none", "silu", "swish"}) != 0;
}

void infer_causal_conv(InferContext& context) {
  const DType type = expect_same_float(context, {0, 1, 2, kPastState});
  applies_silu(context.attributes());
  expect_rank(context, 0, 3);
  const SymShape& x = context.shape(0);
  expect_shape(context, 1, {x[1], 1, Sym::unknown()});
  expect_shape(context, 2, {x[1]});
  const SymShape state{x[0], x[1], context.shape(1)[2] - 1};
  TINDRA_REQUIRE(state[2].highest() >= 0, kRunFailed, "the kernel is empty");
  expect_shape(context, kPastState, state);
  context.set_output(0, type, x);
  context.set_output(1, type, state);
}

void compute_causal_conv(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  const std::int64_t taps = context.input(1).shape()[2];
  const bool silu = applies_silu(context.attributes());
  const Doubles weights = to_doubles(context.input(1));
  const Doubles bias = doubles_or(context, 2, shape[1]);
  Doubles states = context.has_input(kPastState) ? to_doubles(context.input(kPastState))
                                                 : scratch_doubles({shape[0], shape[1], taps - 1});
  map_rows(context, shape[0] * shape[1], [&](std::span<double> line, std::int64_t row) {
    const std::span state(states.data() + row * (taps - 1), taps - 1);
    Doubles history(state.size() + line.size());
    std::ranges::copy(line, std::ranges::copy(state, history.begin()).out);
    std::ranges::copy(std::span(history).last(state.size()), state.begin());
    std::ranges::fill(line, bias[row % shape[1]]);
    // Row k of this view of the history is what tap k sees.
    add_product({&weights[row % shape[1] * taps], taps}, {history.data(), 1}, {line.data(), shape[2]},
                {1, shape[2], taps});
    for (double& sum : silu ? line : line.first(0)) sum /= 1 + std::exp(-sum);
  });
  if (context.has_output(1)) assign(context.output(1), states);
}

}  // namespace

void register_state_space(OpRegistry& registry) {
  registry.add({"LinearAttention", 27,
                "query, key, value, past_state?, decay?, beta? -> output, present_state | chunk_size:int=64, "
                "kv_num_heads:int!, q_num_heads:int!, scale:float=0, update_rule:string=gated_delta",
                infer_linear_attention, compute_linear_attention});
  registry.add({"CausalConvWithState", 27,
                "input, weight, bias?, past_state? -> output, present_state | activation:string=none",
                infer_causal_conv, compute_causal_conv});
}

}  // namespace tindra
