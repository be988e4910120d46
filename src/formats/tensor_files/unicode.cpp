#include "formats/tensor_files/unicode.hpp"

#include "base/utf8.hpp"
#include "formats/tensor_files/little_endian.hpp"

namespace tindra {

std::string utf32_to_utf8(std::string_view bytes) {
  std::string text;
  for (LittleEndianReader reader(bytes, "a string"); !reader.at_end();) {
    const std::uint64_t code = reader.number(4);
    TINDRA_REQUIRE(code <= kLastCodePoint, kInvalidFile, "a string holds {:#x}, which is not a character", code);
    append_utf8(text, static_cast<char32_t>(code));
  }
  return text;
}

std::optional<std::string> utf8_to_utf32(std::string_view text) {
  const std::optional<std::u32string> codes = decode_utf8(text);
  if (!codes) return std::nullopt;
  std::string bytes;
  for (const char32_t code : *codes) append_number(bytes, code, 4);
  return bytes;
}

}  // namespace tindra
