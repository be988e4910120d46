#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace tindra {

// The items, each turned to text by `show`, with `separator` between them.
template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, const Show& show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

// A name from a model, safe for a terminal: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

std::string format_bytes(std::size_t bytes);  // "12.3 MB"

}  // namespace tindra
