#include "fused/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/nn/matmul.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra::fused {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

// The shape of the keys or the values as each query head sees them.
SymShape shape_by_query_heads(const Attention& attention, const Operands& operands, std::string_view name, ValueId id) {
  SymShape shape = operands.shape(id);
  if (attention.shapes == Attention::Shapes::kMatrices) return shape;
  const SymShape& queries = operands.shape(attention.q);
  TINDRA_REQUIRE(!differ(shape[0], queries[0]), kRunFailed, "'{}' has a batch of {}, and the queries one of {}", name,
                 to_string(shape[0]), to_string(queries[0]));
  TINDRA_REQUIRE(shape[1] != 0 && !differ(floor_mod(queries[1], shape[1]), 0), kRunFailed,
                 "{} query heads cannot share the {} heads of '{}'", to_string(queries[1]), to_string(shape[1]), name);
  std::copy_n(queries.begin(), 2, shape.begin());
  return shape;
}

void include_term(const Attention& attention, const Operands& operands, std::string_view name, const ScoreTerm& term,
                  SymShape& scores) {
  if (!term) return;
  if (term.frame != ValueId::kNone) {
    const SymShape frame = operands.sizes("frame", term.frame);
    operands.require_broadcasts_to(name, term.values, frame);
    TINDRA_REQUIRE(!differ(product(frame), product(scores)), kRunFailed, "cannot reshape {} to {}", to_string(scores),
                   to_string(frame));
  } else if (attention.shapes == Attention::Shapes::kMatrices) {
    scores = broadcast(scores, operands.shape(term.values));
  } else {
    operands.require_rank(name, term.values, 1);
    SymShape covered = scores;
    const Sym keys = operands.shape(term.values).back();
    TINDRA_REQUIRE(!provably_less(scores.back(), keys), kRunFailed, "'{}' covers {} keys, and there are only {}", name,
                   to_string(keys), to_string(scores.back()));
    covered.back() = keys;
    operands.require_broadcasts_to(name, term.values, covered);
  }
}

class AttentionTwin {
 public:
  AttentionTwin(const Attention& attention, const Twin& twin) : attention_(attention), twin_(twin) {}

  Tensor result() const {
    const Tensor q = twin_[attention_.q];
    const Tensor products = twin_.apply("MatMul", {q, for_each_query_head(attention_.k_transposed)});
    Tensor scores = twin_.apply("Mul", {products, Twin::number(attention_.scale_for(q.shape().back()))});
    if (attention_.softcap) {
      const Tensor cap = Twin::number(*attention_.softcap);
      scores = twin_.apply("Mul", {twin_.apply("Tanh", {twin_.apply("Div", {scores, cap})}), cap});
    }
    Tensor weights = twin_.apply("Softmax", {with_terms(scores)});
    if (attention_.zeroed_rows != kernels::ZeroedRows::kNone)
      weights = twin_.apply("Where", {is_zeroed(weights, products.shape()), Twin::number(0), weights});
    return twin_.apply("MatMul", {weights, for_each_query_head(attention_.v)});
  }

 private:
  Tensor for_each_query_head(ValueId id) const {
    if (attention_.shapes == Attention::Shapes::kMatrices) return twin_[id];
    Ints heads(twin_[attention_.q].shape()[1]);
    for (std::int64_t i = 0; i < std::ssize(heads); ++i) heads[i] = i * twin_[id].shape()[1] / std::ssize(heads);
    return twin_.apply("Gather", {twin_[id], Twin::list(heads)}, {{"axis", std::int64_t{1}}});
  }

  // `hiding` is what stands for the keys that the term does not cover.
  Tensor values_of(const ScoreTerm& term, const Shape& scores, const Tensor& hiding) const {
    Tensor values = twin_[term.values];
    if (term.frame != ValueId::kNone) return twin_.apply("Expand", {values, twin_[term.frame]}).reshaped(scores);
    if (values.rank() == 0 || !attention_.hides_keys_after(values.shape().back())) return values;
    return twin_.apply("Pad",
                       {values, Twin::list({0, scores.back() - values.shape().back()}), hiding, Twin::list({-1})});
  }

  Tensor with_terms(Tensor scores) const {
    const Shape shape = scores.shape();
    if (attention_.mask) {
      const bool keeps = attention_.masking.keeps;
      const Tensor filler = Twin::number(attention_.masking.filler);
      const Tensor mask = values_of(attention_.mask, shape, Tensor::of<bool>({}, {!keeps}));
      scores = twin_.apply("Where", {mask, keeps ? scores : filler, keeps ? filler : scores});
    }
    for (const ScoreTerm& bias : attention_.biases) {
      if (bias) scores = twin_.apply("Add", {scores, values_of(bias, shape, Twin::number(kHidden))});
    }
    if (!attention_.is_causal) return scores;
    const Tensor all =
        twin_.apply("Expand", {Tensor::of<bool>({}, {true}), Twin::list({shape.end() - 2, shape.end()})});
    const Tensor offset = twin_[attention_.causal_offset];
    const Tensor seen =
        twin_.apply("Trilu", {all, offset ? offset.reshaped({}) : offset}, {{"upper", std::int64_t{0}}});
    return twin_.apply("Where", {seen, scores, Twin::number(kHidden)});
  }

  Tensor is_zeroed(const Tensor& weights, const Shape& products) const {
    if (attention_.zeroed_rows == kernels::ZeroedRows::kAll) return twin_.apply("IsNaN", {weights});
    const Tensor terms = with_terms(Tensor::zeros(DType::kFloat32, products));
    return twin_.apply("Equal", {twin_.apply("ReduceMax", {terms, Twin::list({-1})}), Twin::number(kHidden)});
  }

  const Attention& attention_;
  const Twin& twin_;
};

}  // namespace

SymShape Attention::scores_shape(const Operands& operands) const {
  SymShape scores = matmul_shape(operands.shape(q), shape_by_query_heads(*this, operands, "k", k_transposed));
  include_term(*this, operands, "mask", mask, scores);
  for (const ScoreTerm& bias : biases) include_term(*this, operands, "additive mask", bias, scores);
  return scores;
}

Results Attention::infer(const Operands& operands) const {
  for (const auto& [name, factor] : {std::pair("q", q), std::pair("k", k_transposed), std::pair("v", v)}) {
    operands.require_type(name, factor);
    shapes == Shapes::kHeads ? operands.require_rank(name, factor, 4, 4) : operands.require_rank(name, factor, 2);
  }
  TINDRA_REQUIRE(shapes != Shapes::kHeads || !differ(operands.shape(k_transposed)[1], operands.shape(v)[1]), kRunFailed,
                 "the keys have {} heads, and the values {}", to_string(operands.shape(k_transposed)[1]),
                 to_string(operands.shape(v)[1]));
  operands.require_type("mask", mask.values, DType::kBool);
  for (const ScoreTerm& bias : biases) operands.require_type("bias", bias.values);
  if (causal_offset != ValueId::kNone) {
    const SymShape offset = operands.sizes("causal_offset", causal_offset);
    TINDRA_REQUIRE(offset.size() == 1 && !provably_less(offset[0], 0) && !provably_less(kMaxInputDimension, offset[0]),
                   kInvalidModel, "'causal_offset' is {}, and must be one size", to_string(offset));
  }
  return {{DType::kFloat32, matmul_shape(scores_shape(operands), shape_by_query_heads(*this, operands, "v", v))}};
}

Tensor Attention::define(const Twin& twin) const { return AttentionTwin(*this, twin).result(); }

float Attention::scale_for(std::int64_t width) const {
  return scale.value_or(1 / std::sqrt(static_cast<float>(width)));
}

}  // namespace tindra::fused
