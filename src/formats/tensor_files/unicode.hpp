#pragma once

#include <optional>
#include <string>
#include <string_view>

// ONNX's strings are UTF-8, and NumPy's little-endian UTF-32.

namespace tindra {

std::string utf32_to_utf8(std::string_view bytes);
std::optional<std::string> utf8_to_utf32(std::string_view text);  // Absent if `text` is not UTF-8.

}  // namespace tindra
