#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.hpp"

namespace tindra {

// Sizes come from untrusted files, so arithmetic on them throws rather than wraps.
inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  TINDRA_REQUIRE(!__builtin_add_overflow(a, b, &sum), kLimitExceeded, "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  TINDRA_REQUIRE(!__builtin_mul_overflow(a, b, &product), kLimitExceeded, "the size {} x {} overflows 64 bits", a, b);
  return product;
}

// A count of bytes as the size of an allocation, which in WebAssembly has only 32 bits.
inline std::size_t checked_size(std::int64_t bytes) {
  if constexpr (sizeof(std::size_t) < sizeof(bytes)) {
    TINDRA_REQUIRE(static_cast<std::uint64_t>(bytes) <= SIZE_MAX, kLimitExceeded,
                   "out of memory: {} MB are needed, and WebAssembly can address 4 GB", bytes >> 20U);
  }
  return static_cast<std::size_t>(bytes);
}

// For a >= 0 and b > 0.
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Rounds towards minus infinity, as Python does.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace tindra
