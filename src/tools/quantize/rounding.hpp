#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.hpp"
#include "tindra/tensor.hpp"
#include "tools/quantize/feedback.hpp"

namespace tindra::quantizing {

// The codes that weights may take. Without VNNI, x86 multiplies bytes with vpmaddubsw, which adds the products of two
// neighbours along the depth in 16 bits. That cannot saturate if the two weights' sum is at most 128 in size.
enum class Codes : std::uint8_t {
  kNibbles,    // From -8 to 7. A negative scale puts the largest weight at the longer end.
  kBytes,      // From -127 to 127.
  kSafePairs,  // The same, with that limit on each even weight and the next.
  kSafeAlone,  // From -64 to 64, for when it is not known which weights are neighbours.
};

struct RoundingOptions {
  Codes codes = Codes::kBytes;
  std::int64_t block = 0;  // Weights for each scale along the depth: a multiple of 4, or 0 for all.

  std::span<const float> least_scales;  // By column. May be empty, as the next two may.
  std::span<const float> importance;    // Along the depth: how much each weight's error matters.
  std::span<const Feedback> feedback;   // Together they cover the depth.
};

struct RoundedWeights {
  Tensor codes;                     // int8 [columns, depth]
  Tensor scales;                    // float32 [columns, blocks]
  bool scales_fit_float16 = false;  // Exactly.
};

// `weights` is [columns, depth], and finite.
RoundedWeights round_weights(const Tensor& weights, const RoundingOptions& options, const Threads& threads);

}  // namespace tindra::quantizing
