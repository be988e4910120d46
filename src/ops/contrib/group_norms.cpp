// The group norms of optimised diffusion models, whose images have their channels last unless they say otherwise.

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

namespace group_norm {
enum Input : std::uint8_t { kX, kScale, kShift, kSkip, kBias };
}  // namespace group_norm

// The form that PyTorch exports, which every opset has and which fuses to one step.
ValueId add_group_norm(Expansion& e, ValueId x) {
  TINDRA_REQUIRE(e.rank(group_norm::kX) == 4, kRunFailed, "the input must have rank 4");
  const bool is_last = e.attributes().get_flag("channels_last");
  const std::int64_t groups = positive_int(e.attributes(), "groups");
  const Sym channels = e.shape(group_norm::kX)[is_last ? 3 : 1];
  expect_divisible(channels, groups, "channels");
  const auto for_each_group = [&](double value) { return e.add("Expand", {e.number(value), e.list({groups})}); };
  // The parameters of a float16 node may be float32.
  const auto for_each_channel = [&](int input) {
    expect_equal(product(e.shape(input)), channels, "the numbers of parameters and of channels");
    return e.add("Reshape", {e.cast(e.input(input), e.type(group_norm::kX)), e.list({-1, 1, 1})});
  };
  if (is_last) x = e.transposed(x, {0, 3, 1, 2});
  ValueId y = e.add("InstanceNormalization",
                    {e.add("Reshape", {x, e.list({0, groups, -1})}), for_each_group(1), for_each_group(0)},
                    {{"epsilon", e.attributes().get_float("epsilon")}});
  y = e.add("Reshape", {y, e.add("Shape", {x})});
  y = e.add("Add", {e.add("Mul", {y, for_each_channel(group_norm::kScale)}), for_each_channel(group_norm::kShift)});
  if (e.attributes().get_flag("activation")) y = e.add("Swish", {y}, {{"alpha", 1.0F}});
  return is_last ? e.transposed(y, {0, 2, 3, 1}) : y;
}

// The skip may be one row for each sample.
void expand_skip_group_norm(Expansion& e) {
  TINDRA_REQUIRE(e.attributes().get_flag("channels_last"), kUnsupported, "the channels must be last");
  ValueId skip = e.input(group_norm::kSkip);
  if (e.rank(group_norm::kSkip) == 2) skip = e.add("Unsqueeze", {skip, e.list({1, 2})});
  const ValueId sum = e.plus_input(e.add("Add", {e.input(group_norm::kX), skip}), group_norm::kBias);
  e.set_output(1, sum);
  e.set_output(0, add_group_norm(e, sum));
}

}  // namespace

void register_group_norms(OpRegistry& registry) {
#define TINDRA_GROUP_NORM " | activation:int!, channels_last:int=1, epsilon:float=1e-5, groups:int!"
  registry.add(contrib_fusion("GroupNorm", "X, gamma, beta -> Y" TINDRA_GROUP_NORM,
                              [](Expansion& e) { add_group_norm(e, e.input(group_norm::kX)); }));
  registry.add(contrib_fusion("SkipGroupNorm", "X, gamma, beta, skip, bias? -> Y, S?" TINDRA_GROUP_NORM,
                              expand_skip_group_norm));
#undef TINDRA_GROUP_NORM
}

}  // namespace tindra
