#pragma once

#include <cstring>

// Four floats at a time, in the vectors that every 64-bit processor has. Rounding weights needs no more than that.

namespace tindra::quantizing {

using Quad = float __attribute__((vector_size(16)));

inline Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

inline Quad splat(float x) { return Quad{x, x, x, x}; }
inline float sum_of(Quad x) { return (x[0] + x[1]) + (x[2] + x[3]); }
inline Quad lesser(Quad a, Quad b) { return a < b ? a : b; }
inline Quad greater(Quad a, Quad b) { return a > b ? a : b; }

// The nearest whole numbers from `low` to `high`. Floats of 1.5 * 2^23 are one apart, so the addition rounds.
inline Quad nearest_within(Quad x, Quad low, Quad high) {
  constexpr float kRounder = 0x1.8p23F;
  return (lesser(greater(x, low), high) + kRounder) - kRounder;
}

}  // namespace tindra::quantizing
