#include "tools/table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra {
namespace {

std::size_t character_count(std::string_view utf8) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80; };
  return static_cast<std::size_t>(std::ranges::count_if(utf8, starts_character));
}

}  // namespace

void Table::add_row(std::vector<std::string> cells) {
  TINDRA_ASSERT(cells.size() <= alignment_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text(std::string_view indent) const {
  std::vector<std::size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], character_count(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    text += indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::size_t padding = widths[i] - character_count(row[i]);
      const std::size_t before = alignment_[i] == 'r' ? padding : 0;
      text.append(before, ' ').append(row[i]).append(padding - before + 2, ' ');
    }
    while (text.ends_with(' ')) text.pop_back();
    text += '\n';
  }
  return text;
}

std::string format_seconds(double seconds) {
  // Each bound is where the form above it would round up to one more digit.
  const auto in_unit = [](double amount, std::string_view unit) {
    return fmt::format("{:.{}f} {}", amount, amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0, unit);
  };
  if (seconds < 999.5e-6) return in_unit(seconds * 1e6, "us");
  return seconds < 999.5e-3 ? in_unit(seconds * 1e3, "ms") : in_unit(seconds, "s");
}

std::string with_prefix(double amount) {
  if (amount < 1000) return fmt::format("{:.0f}", amount);
  std::string_view prefixes = "kMGTPE";
  for (amount /= 1000; amount >= 999.5 && prefixes.size() > 1; amount /= 1000) prefixes.remove_prefix(1);
  return fmt::format("{:.3g} {}", amount, prefixes[0]);
}

}  // namespace tindra
