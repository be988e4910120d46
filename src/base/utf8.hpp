#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tindra {

inline constexpr char32_t kLastCodePoint = 0x10FFFF;

void append_utf8(std::string& text, char32_t code);
std::optional<std::u32string> decode_utf8(std::string_view text);  // Absent if `text` is not UTF-8.

}  // namespace tindra
