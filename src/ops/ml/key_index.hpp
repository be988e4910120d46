#pragma once

#include <cstdint>
#include <vector>

#include "graph/attributes.hpp"

namespace tindra {

// Finds strings or numbers in a list of keys. Numbers go by value, whatever their type, and a NaN finds a NaN.
class KeyIndex {
 public:
  enum class Repeats : std::uint8_t { kFirstCounts, kLastCounts };

  explicit KeyIndex(Tensor keys, Repeats repeats = Repeats::kLastCounts);

  const Tensor& keys() const { return keys_; }

  // Throws unless the type holds strings if and only if the keys do.
  void require_comparable(DType type) const;

  // The place of each element among the keys, or else the number of keys. Floats are truncated to find integers.
  Ints find(const Tensor& elements) const;

 private:
  struct Slot {
    std::int64_t code;  // A number's bits, or a string's hash.
    std::int64_t place;
  };

  Ints codes_of(const Tensor& elements) const;

  // Where that key is, or would go. `text` is null for a number.
  std::size_t slot_of(std::int64_t code, const std::string* text) const;

  Tensor keys_;
  const std::string* texts_;  // The keys, if they are strings.
  std::vector<Slot> slots_;   // An empty one has the place after the last.
};

}  // namespace tindra
