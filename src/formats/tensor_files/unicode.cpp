#include "formats/tensor_files/unicode.hpp"

#include <bit>

#include "formats/tensor_files/little_endian.hpp"

namespace tindra {
namespace {

constexpr std::uint64_t kLastCodePoint = 0x10FFFF;

unsigned continuation_bytes(std::uint64_t code) {
  if (code < 0x800) return code < 0x80 ? 0 : 1;
  return code < 0x10000 ? 2 : 3;
}

}  // namespace

std::string utf32_to_utf8(std::string_view bytes) {
  std::string text;
  for (LittleEndianReader reader(bytes, "a string"); !reader.at_end();) {
    const std::uint64_t code = reader.number(4);
    TINDRA_REQUIRE(code <= kLastCodePoint, kInvalidFile, "a string holds {:#x}, which is not a character", code);
    unsigned following = continuation_bytes(code);
    const unsigned marker = following == 0 ? 0 : 0xFF80U >> following;
    append_number(text, marker | (code >> (6 * following)), 1);
    while (following-- > 0) append_number(text, 0x80U | ((code >> (6 * following)) & 0x3FU), 1);
  }
  return text;
}

std::optional<std::string> utf8_to_utf32(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    const auto ones = static_cast<unsigned>(std::countl_one(lead));
    const unsigned following = ones == 0 ? 0 : ones - 1;
    if (ones == 1 || ones > 4 || following > text.size() - at) return std::nullopt;
    std::uint64_t code = lead & (0x7FU >> ones);
    for (unsigned i = 0; i < following; ++i) {
      const auto next = static_cast<std::uint8_t>(text[at++]);
      if (std::countl_one(next) != 1) return std::nullopt;
      code = (code << 6U) | (next & 0x3FU);
    }
    if (code > kLastCodePoint || continuation_bytes(code) != following) return std::nullopt;
    append_number(bytes, code, 4);
  }
  return bytes;
}

}  // namespace tindra
