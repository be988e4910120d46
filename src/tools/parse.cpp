#include "tools/parse.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/sym.hpp"
#include "tools/words.hpp"

namespace tindra {
namespace {

std::vector<std::string_view> split_at_any(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> items;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    items.push_back(without_spaces_around(text.substr(0, end)));
    if (end == std::string_view::npos) return items;
    text.remove_prefix(end + 1);
  }
}

std::optional<double> bytes_in_unit(std::string unit) {
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return 1;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const bool is_binary = unit.substr(1) == "i";
  if (prefix == std::string_view::npos || (unit.size() > 1 && !is_binary)) return std::nullopt;
  return std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(prefix + 1));
}

}  // namespace

std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  const auto number = whole_text_as<std::int64_t>(text);
  if (number && *number >= lowest && *number <= highest) return *number;
  fail(ErrorCode::kInvalidArgument, "expected a whole number from {} to {}, got '{}'", lowest, highest,
       printable(text));
}

double parse_amount(std::string_view text) {
  const auto number = whole_text_as<double>(text);
  if (number && std::isfinite(*number) && *number >= 0) return *number;
  fail(ErrorCode::kInvalidArgument, "expected a number of 0 or more, got '{}'", printable(text));
}

std::size_t parse_byte_count(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const auto amount = whole_text_as<double>(text.substr(0, digits));
  const auto unit = bytes_in_unit(lowered(without_spaces_around(text.substr(digits))));
  constexpr double kTooLarge = 0x1p62;
  if (amount && unit && *amount * *unit < kTooLarge) return static_cast<std::size_t>(std::ceil(*amount * *unit));
  fail(ErrorCode::kInvalidArgument, "expected a size such as 4096, 512MB or 1.5GiB, got '{}'", printable(text));
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string_view item : split_at_any(text, ",")) {
    TINDRA_REQUIRE(!item.empty(), kInvalidArgument, "the list '{}' has an empty item", printable(text));
    items.emplace_back(item);
  }
  return items;
}

Shape parse_shape(std::string_view text) {
  std::string_view sizes = without_spaces_around(text);
  if ((sizes.starts_with('[') && sizes.ends_with(']')) || (sizes.starts_with('(') && sizes.ends_with(')'))) {
    sizes = without_spaces_around(sizes.substr(1, sizes.size() - 2));
    if (sizes.empty()) return {};
    if (sizes.ends_with(',')) sizes.remove_suffix(1);
  }
  Shape shape;
  for (const std::string_view item : split_at_any(sizes, "xX,")) {
    const std::int64_t size = whole_text_as<std::int64_t>(item).value_or(-1);
    TINDRA_REQUIRE(size >= 0 && size <= kMaxInputDimension, kInvalidArgument,
                   "expected a shape such as 1x3x64x64, with sizes from 0 to {}, got '{}'", kMaxInputDimension,
                   printable(text));
    shape.push_back(size);
  }
  return shape;
}

}  // namespace tindra
