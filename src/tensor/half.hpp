#pragma once

#include <bit>
#include <cstdint>

// Float16 to float32 and back, for whole networks. small_float.hpp serves every narrow type, but is far slower.

namespace tindra {

inline constexpr std::uint32_t kHalfToFloatBias = (127U - 15U) << 23U;
inline constexpr std::uint32_t kFloatInfinityBits = 0xFFU << 23U;

inline float half_to_float(std::uint16_t half) {
  const std::uint32_t magnitude = half & 0x7FFFU;
  std::uint32_t bits = (magnitude << 13U) + kHalfToFloatBias;
  if (magnitude >= 0x7C00U) bits |= kFloatInfinityBits;
  if (magnitude < 0x400U) bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16U);
}

// Rounds to nearest even.
inline std::uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t half = (magnitude - kHalfToFloatBias + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
  if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) half = magnitude > kFloatInfinityBits ? 0x7E00U : 0x7C00U;
  // Floats just above a half are as far apart as subnormal float16s, so the addition does the rounding.
  if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F))
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  return static_cast<std::uint16_t>(half | (bits >> 16U & 0x8000U));
}

}  // namespace tindra
