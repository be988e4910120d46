#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/product/packed_matrix.hpp"
#include "kernels/simd/selection.hpp"

namespace tindra::kernels {

inline constexpr std::size_t kMaxAttentionBiases = 3;

// The queries that get weights of zero where the softmax would give NaN.
enum class ZeroedRows : std::uint8_t {
  kNone,
  kFullyMasked,  // As in ONNX's Attention. A NaN among the inputs still shows.
  kAll,          // As in PyTorch's export, which replaces every NaN weight.
};

// softmax(scale Q K' + biases) V for many independent heads.
struct AttentionProblem {
  // One matrix for each head: where it starts, and the distance between its rows of consecutive floats.
  struct Matrices {
    std::vector<Run> heads;
    Index pitch = 0;
  };

  Index heads = 0;
  Index heads_in_line = 1;  // Where it runs by tile: those of one sample or window.
  Index queries = 0;
  Index keys = 0;
  Index key_width = 0;
  Index value_width = 0;
  float scale = 1;
  std::optional<float> softcap;  // The scaled scores become softcap tanh(score / softcap).
  bool causal = false;           // Query i sees keys 0 to i + causal_offset.
  Index causal_offset = 0;
  bool keys_transposed = false;  // K has a row for each feature rather than for each key.
  ZeroedRows zeroed_rows = ZeroedRows::kNone;
  Matrices q, k, v, out;
  std::vector<Matrices> biases;  // A row for each query, or one for all.

  // Booleans that replace scaled scores by a filler, before the biases are added.
  std::optional<Matrices> mask;
  Masking masking;
};

// The scores of a block of queries never leave the cache.
class Attention {
 public:
  Attention(AttentionProblem problem, const Threads& threads);

  struct Operands {
    const float* q;
    const float* k;
    const float* v;
    std::array<const float*, kMaxAttentionBiases> biases;
    float* out;
    const std::uint8_t* mask = nullptr;
  };

  Demand demand() const;
  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  void attend(const Operands& operands, Index head, Range queries, bool fetches_next, float* scratch) const;
  void weigh(const Operands& operands, Index head, Index first, Index count, Rows scores, float* factors) const;
  bool is_fully_masked(const Operands& operands, Index head, Index query) const;
  Index keys_seen_by(Index query) const;

  AttentionProblem problem_;
  PackedShape packed_keys_;
  PackedShape packed_values_;
  Index score_pitch_;
  Index block_rows_;
  bool packs_keys_;
  bool fetches_next_head_;  // Not if it would push this one out of the cache.
  Pieces head_groups_;
  Pieces query_parts_;
};

}  // namespace tindra::kernels
