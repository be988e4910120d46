#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tindra {

// Text in columns.
class Table {
 public:
  // A letter for each column: 'l' aligns it left and 'r' right.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  // Cells are made printable. A row may have fewer than there are columns.
  void add_row(std::vector<std::string> cells);

  // A line for each row, after `indent`.
  std::string text(std::string_view indent = "") const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

std::string format_seconds(double seconds);  // Three digits or more, and a fitting unit: "31.4 us", "1.20 s".
std::string with_prefix(double amount);      // "1.25 M"

}  // namespace tindra
