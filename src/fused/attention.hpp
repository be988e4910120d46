#pragma once

#include <array>
#include <optional>

#include "fused/operator.hpp"
#include "kernels/product/attention.hpp"

namespace tindra::fused {

// A mask or a bias, which broadcasts with the scores.
struct ScoreTerm {
  ValueId values = ValueId::kNone;

  // For an export that reshapes the scores around the term: a list of sizes, to which the values are broadcast before
  // they take the scores' shape.
  ValueId frame = ValueId::kNone;

  explicit operator bool() const { return values != ValueId::kNone; }

  void fields(auto& f) {
    f.optional_input(values);
    f.optional_input(frame);
  }
};

// softmax(mask(scale q k) + biases) v. It stands both for ONNX's Attention and for attention that is spelled out.
struct Attention {
  static constexpr Name kName{"Attention"};

  enum class Shapes : std::uint8_t {
    // As for MatMul: all but the last two axes broadcast, and so do the terms with the scores.
    kMatrices,
    // As for ONNX's Attention: [batch, heads, tokens, features]. Neighbouring query heads may share one head of keys
    // and values. A term may end before the last key, and then hides the rest.
    kHeads,
  };

  ValueId q = ValueId::kNone;
  ValueId k_transposed = ValueId::kNone;
  ValueId v = ValueId::kNone;
  Shapes shapes = Shapes::kMatrices;
  std::optional<float> scale;    // By default one over the root of the queries' width.
  std::optional<float> softcap;  // The scaled scores become softcap tanh(score / softcap).

  ScoreTerm mask;  // Booleans.
  kernels::Masking masking;
  std::array<ScoreTerm, kernels::kMaxAttentionBiases> biases;

  // If it is causal, query i sees the keys from 0 to i plus this offset, which is a list of one size.
  bool is_causal = false;
  ValueId causal_offset = ValueId::kNone;

  kernels::ZeroedRows zeroed_rows = kernels::ZeroedRows::kNone;
  bool one_key_covers_all = false;  // Under kHeads: a term with one column broadcasts, as in opset 23.

  void fields(auto& f) {
    f.input("q", q);
    f.input("k", k_transposed);
    f.input("v", v);
    f.choice("shapes", shapes, Shapes::kHeads);
    f.setting("scale", scale);
    f.setting("softcap", softcap);
    mask.fields(f);
    f.setting("mask_keeps", masking.keeps);
    f.setting("filler", masking.filler);
    for (ScoreTerm& bias : biases) bias.fields(f);
    f.setting("causal", is_causal);
    f.optional_input(causal_offset);
    f.choice("zeroed_rows", zeroed_rows, kernels::ZeroedRows::kAll);
    f.setting("one_key_covers_all", one_key_covers_all);
  }
  Results infer(const Operands& operands) const;
  Tensor define(const Twin& twin) const;

  SymShape scores_shape(const Operands& operands) const;  // With the terms applied.
  bool hides_keys_after(std::int64_t term_keys) const {
    return shapes == Shapes::kHeads && (term_keys != 1 || !one_key_covers_all);
  }
  float scale_for(std::int64_t width) const;
};

}  // namespace tindra::fused
