#pragma once

#include <string_view>

#include "ops/expansion.hpp"
#include "ops/quantization.hpp"

// The operators that onnxruntime adds to ONNX. One that standard operators can express needs only a function that
// expands it. Any other is an ordinary OpDef whose domain is kContribDomain.

namespace tindra {

inline constexpr std::string_view kContribDomain = "com.microsoft";

// The accuracy_level that lets MatMulNBits round its activations to 8 bits.
inline constexpr std::int64_t kAccuracyLevelOfBytes = 4;

inline OpDef expanded_contrib(std::string_view name, std::string_view signature, void (*expand)(Expansion&),
                              Quantization (*quantization)(const Node&) = nullptr) {
  return defined_by_expansion({.name = name,
                               .signature = signature,
                               .traits = kAcceptsUnknownRank,
                               .domain = kContribDomain,
                               .quantization = quantization,
                               .expand = expand});
}

// What onnxruntime's optimisers make of standard operators. Its expansion may ask for types and ranks.
inline OpDef contrib_fusion(std::string_view name, std::string_view signature, void (*expand)(Expansion&),
                            Quantization (*quantization)(const Node&) = nullptr) {
  OpDef def = expanded_contrib(name, signature, expand, quantization);
  def.traits = kFusion;
  return def;
}

// The product of two matrices of bytes, scaled to floats of that type. Zero points may be kNone.
struct QuantizedFactor {
  ValueId numbers;
  ValueId scale;
  ValueId zero_point;
};
ValueId add_scaled_product(Expansion& e, const QuantizedFactor& a, const QuantizedFactor& b, DType type);

}  // namespace tindra
