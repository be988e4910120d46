#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace tindra {

// Reads the fields of a binary header one after another, and never past the end.
class LittleEndianReader {
 public:
  // `what` names the data in errors: "the archive".
  LittleEndianReader(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    TINDRA_REQUIRE(count <= rest_.size(), kInvalidFile, "{} is truncated or damaged: {} bytes are missing", what_,
                   count - rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    const std::string_view bytes = take(width);
    for (std::size_t i = width; i-- > 0;) value = (value << 8U) | static_cast<std::uint8_t>(bytes[i]);
    return value;
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

inline void append_number(std::string& bytes, std::uint64_t value, std::size_t width) {
  for (std::size_t i = 0; i < width; ++i, value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
}

}  // namespace tindra
