// onnxruntime's RotaryEmbedding. It is ONNX's with the inputs in another order, and may be given only a first position.

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

namespace rotary {
enum Input : std::uint8_t { kX, kPositions, kCosines, kSines };
}  // namespace rotary

// Without 'num_heads', a head is as large as what the caches turn.
Sym rotary_heads(const Attributes& attributes, const SymShape& x, const SymShape& cache) {
  if (x.size() == 4) return x[1];
  const std::int64_t given = attributes.get_int("num_heads");
  return given > 0 ? given : expect_divisible(x[2], 2 * cache[1], "features");
}

void infer_contrib_rotary(InferContext& context) {
  const DType type = expect_same_float(context, {rotary::kX, rotary::kCosines, rotary::kSines});
  const SymShape& x = context.shape(rotary::kX);
  TINDRA_REQUIRE(x.size() == 3 || x.size() == 4, kRunFailed, "the shape {} must have rank 3 or 4", to_string(x));
  expect_rank(context, rotary::kCosines, 2);
  expect_shape(context, rotary::kSines, context.shape(rotary::kCosines));
  expect_type(context, rotary::kPositions, {DType::kInt64});
  if (context.rank(rotary::kPositions) < 2) {
    expect_one_element(context, rotary::kPositions);
  } else {
    expect_shape(context, rotary::kPositions, {x[0], x[x.size() - 2]});
  }
  const Attributes& attributes = context.attributes();
  TINDRA_REQUIRE(
      x.size() == 4 || attributes.get_int("rotary_embedding_dim") == 0 || attributes.get_int("num_heads") > 0,
      kInvalidModel, "'rotary_embedding_dim' needs 'num_heads'");
  rotary_heads(attributes, x, context.shape(rotary::kCosines));
  context.set_output(0, type, x);
}

Sym contrib_rotary_flops(const Node& /*node*/, std::span<const TensorInfo* const> /*inputs*/,
                         std::span<const TensorInfo> outputs) {
  return 3 * product(outputs[0].shape.value_or(SymShape()));
}

// onnxruntime's CPU kernel reads neither 'scale' nor 'is_packed_batching'.
void expand_rotary_embedding(Expansion& e) {
  ValueId positions = e.input(rotary::kPositions);
  if (e.rank(rotary::kPositions) < 2)
    positions = e.add("Add", {e.range(e.size(rotary::kX, e.rank(rotary::kX) - 2)), positions});
  Attributes attributes = {{"interleaved", e.attributes().get_int("interleaved")},
                           {"rotary_embedding_dim", e.attributes().get_int("rotary_embedding_dim")}};
  if (e.rank(rotary::kX) == 3) {
    const Sym heads = rotary_heads(e.attributes(), e.shape(rotary::kX), e.shape(rotary::kCosines));
    TINDRA_REQUIRE(heads.is_constant(), kUnsupported, "the number of heads is unknown");
    attributes.set("num_heads", heads.value());
  }
  e.add("RotaryEmbedding", {e.input(rotary::kX), e.input(rotary::kCosines), e.input(rotary::kSines), positions},
        std::move(attributes));
}

}  // namespace

void register_rotary_embedding(OpRegistry& registry) {
  registry.add({.name = "RotaryEmbedding",
                .signature = "input, position_ids, cos_cache, sin_cache -> output | interleaved:int=0, "
                             "is_packed_batching:int=0, num_heads:int=0, rotary_embedding_dim:int=0, scale:float=1",
                .infer = infer_contrib_rotary,
                .compute = compute_by_expansion,
                .flops = contrib_rotary_flops,
                .domain = kContribDomain,
                .expand = expand_rotary_embedding});
}

}  // namespace tindra
