#include "base/utf8.hpp"

#include <bit>
#include <cstdint>

namespace tindra {
namespace {

unsigned continuation_bytes(char32_t code) {
  if (code < 0x800) return code < 0x80 ? 0 : 1;
  return code < 0x10000 ? 2 : 3;
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  unsigned following = continuation_bytes(code);
  const unsigned marker = following == 0 ? 0 : 0xFF80U >> following;
  text += static_cast<char>(marker | (code >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3FU));
}

std::optional<std::u32string> decode_utf8(std::string_view text) {
  std::u32string codes;
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    const auto ones = static_cast<unsigned>(std::countl_one(lead));
    const unsigned following = ones == 0 ? 0 : ones - 1;
    if (ones == 1 || ones > 4 || following > text.size() - at) return std::nullopt;
    char32_t code = lead & (0x7FU >> ones);
    for (unsigned i = 0; i < following; ++i) {
      const auto next = static_cast<std::uint8_t>(text[at++]);
      if (std::countl_one(next) != 1) return std::nullopt;
      code = (code << 6U) | (next & 0x3FU);
    }
    if (code > kLastCodePoint || continuation_bytes(code) != following) return std::nullopt;
    codes += code;
  }
  return codes;
}

}  // namespace tindra
