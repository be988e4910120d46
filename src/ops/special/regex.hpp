#pragma once

#include <memory>
#include <optional>
#include <string_view>

namespace tindra {

// A regular expression in RE2's syntax. Matching takes time in proportion to the text, and any thread may do it.
class Regex {
 public:
  // Throws if the pattern is not valid, or RE2 cannot be loaded.
  explicit Regex(std::string_view pattern);

  bool matches_all_of(std::string_view text) const;

  // The longest of the leftmost matches from `start` on.
  std::optional<std::string_view> find(std::string_view text, std::size_t start) const;

 private:
  std::shared_ptr<void> compiled_;
};

}  // namespace tindra
