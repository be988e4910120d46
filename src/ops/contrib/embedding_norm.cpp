// The first layer of BERT: the sum of three embeddings, and a layer norm.

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace tindra::embedding {
namespace {

enum Input : std::uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kShift, kMask, kPositionIds };
enum Output : std::uint8_t { kNormalized, kLengths, kSum };

// In the quantised operator the mask is followed by a scale for each of the five tables, and then a zero point.
constexpr int kTables = 5;
constexpr int kFirstScale = kMask + 1;

// Attention takes the number of ones in the mask for the length of a sample.
ValueId add_lengths(Expansion& e) {
  const auto int32 = [&](std::int32_t value) { return e.constant(Tensor::of<std::int32_t>({}, {value})); };
  if (!e.has_input(kMask)) return e.add("Expand", {int32(0), e.size(kIds, 0)});
  const ValueId ones = e.cast(e.add("Equal", {e.input(kMask), int32(1)}), DType::kInt32);
  return e.add("ReduceSum", {ones, e.list({1})}, {{"keepdims", std::int64_t{0}}});
}

void expand(Expansion& e, bool is_quantized) {
  TINDRA_REQUIRE(e.rank(kIds) == 2, kRunFailed, "input_ids must have rank 2");
  TINDRA_REQUIRE(e.has_input(kSegmentIds) == e.has_input(kSegments), kInvalidModel,
                 "segment_ids and segment_embedding must be given together");
  const auto as_floats = [&](ValueId numbers, int table) {
    const int scale = kFirstScale + table - kWords;
    return is_quantized ? e.add("DequantizeLinear", {numbers, e.input(scale), e.input(scale + kTables)}) : numbers;
  };
  const auto rows = [&](int table, ValueId ids) { return as_floats(e.add("Gather", {e.input(table), ids}), table); };
  const bool has_positions = !is_quantized && e.has_input(kPositionIds);
  ValueId sum = e.add("Add", {rows(kWords, e.input(kIds)),
                              rows(kPositions, has_positions ? e.input(kPositionIds) : e.range(e.size(kIds, 1)))});
  if (e.has_input(kSegments)) sum = e.add("Add", {sum, rows(kSegments, e.input(kSegmentIds))});
  e.set_output(kSum, sum);
  if (e.has_output(kLengths)) e.set_output(kLengths, add_lengths(e));
  e.set_output(kNormalized, e.add("LayerNormalization",
                                  {sum, as_floats(e.input(kScale), kScale), as_floats(e.input(kShift), kShift)},
                                  {{"epsilon", e.attributes().get_float("epsilon")}}));
}

}  // namespace
}  // namespace tindra::embedding

namespace tindra {

void register_embedding_norm(OpRegistry& registry) {
  registry.add(contrib_fusion(
      "EmbedLayerNormalization",
      "input_ids, segment_ids?, word_embedding, position_embedding, segment_embedding?, gamma, beta, mask?, "
      "position_ids? -> output, mask_index?, embedding_sum? | epsilon:float=1e-12, mask_index_type:int",
      [](Expansion& e) { embedding::expand(e, false); }));
  registry.add(contrib_fusion(
      "QEmbedLayerNormalization",
      "input_ids, segment_ids?, word_embedding_quant, position_embedding_quant, segment_embedding?, gamma_quant, "
      "beta_quant, mask?, word_embedding_scale, position_embedding_scale, segment_embedding_scale?, gamma_scale, "
      "beta_scale, word_embedding_zero_point, position_embedding_zero_point, segment_embedding_zero_point?, "
      "gamma_zero_point, beta_zero_point -> layernorm_out, mask_index_out? | epsilon:float=1e-12, mask_index_type:int",
      [](Expansion& e) { embedding::expand(e, true); }));
}

}  // namespace tindra
