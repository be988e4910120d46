#include "base/hash.hpp"

#include <array>
#include <cstring>

namespace tindra {

std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
  const auto word_at = [&](std::size_t offset, std::size_t length = 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + offset, length);
    return word;
  };
  std::uint64_t hash = hash_combine(0, bytes.size());
  std::size_t at = 0;
  if (bytes.size() >= 64) {
    // Independent lanes hide the multiplier's latency.
    std::array<std::uint64_t, 8> lanes = {1, 2, 3, 4, 5, 6, 7, 8};
    for (; at + 64 <= bytes.size(); at += 64) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i) lanes[i] = hash_combine(lanes[i], word_at(at + 8 * i));
    }
    for (const std::uint64_t lane : lanes) hash = hash_combine(hash, lane);
  }
  for (; at + 8 <= bytes.size(); at += 8) hash = hash_combine(hash, word_at(at));
  const std::size_t rest = bytes.size() - at;
  if (rest == 0) return hash;
  // Most of a name's cost would be a copy of variable length, so the last whole word is read and shifted instead.
  return hash_combine(hash, at > 0 ? word_at(bytes.size() - 8) >> (64 - 8 * rest) : word_at(0, rest));
}

}  // namespace tindra
