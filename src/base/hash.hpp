#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tindra {

constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t mixed = (seed ^ value) * 0x9E3779B97F4A7C15U;
  return (mixed ^ (mixed >> 29U)) + 0x632BE59BD9B4E019U;
}

// Fast and not cryptographic. Compiled files store it as their checksum, so its values must never change.
// A change confined to one aligned 8-byte word always changes the result.
std::uint64_t hash_bytes(std::span<const std::byte> bytes);

inline std::uint64_t hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

}  // namespace tindra
