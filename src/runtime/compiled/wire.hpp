#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "tindra/tensor.hpp"

// The numbers and texts that a prepared graph is made of.

namespace tindra::compiled {

enum class AttributeTag : std::uint8_t { kInt, kFloat, kString, kTensor, kInts, kFloats, kStrings, kGraph, kType };

// A container is stored as its place here.
inline constexpr std::array kContainerTags = {DType::kSequence, DType::kOptional, DType::kMap};

class WireWriter {
 public:
  // Seven bits to a byte, lowest first.
  void number(std::uint64_t value) {
    for (; value >= 0x80U; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }

  // With the sign in the lowest bit, so that -1 is short too.
  void integer(std::int64_t value) {
    number((static_cast<std::uint64_t>(value) << 1U) ^ (value < 0 ? ~std::uint64_t{0} : 0));
  }

  void real(float value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value)); }

  void text(std::string_view value) {
    number(value.size());
    bytes_ += value;
  }

  template <class Range, class Write>
  void list(const Range& items, const Write& write) {
    number(std::size(items));
    for (const auto& item : items) write(item);
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// A right checksum shows only that the bytes are as someone wrote them, so nothing is taken on trust.
inline void require_well_formed(bool condition, std::string_view fault) {
  if (condition) return;
  throw Error(ErrorCode::kInvalidFile, fmt::format("the prepared graph is malformed: {}", fault),
              "Rebuild it with `tindra compile FILE FILE`");
}

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      require_well_formed(shift < 64, "a number is too long");
      const auto byte = static_cast<std::uint8_t>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80U) return value;
    }
  }

  std::size_t at_most(std::size_t highest) {
    const std::uint64_t value = number();
    require_well_formed(value <= highest, "a count or an id is out of range");
    return value;
  }

  // Of items that follow, each of which takes at least a byte.
  std::size_t count() { return at_most(rest_.size()); }

  std::int64_t integer() {
    const std::uint64_t value = number();
    return static_cast<std::int64_t>((value >> 1U) ^ (0 - (value & 1U)));
  }

  float real() {
    float value = 0;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  std::string_view text() { return take(number()); }

 private:
  std::string_view take(std::uint64_t size) {
    require_well_formed(size <= rest_.size(), "it ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace tindra::compiled
