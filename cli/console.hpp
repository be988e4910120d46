#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "tindra/session.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"

// Results go to standard output, and everything else to standard error.

namespace tindra::cli {

// Thrown when the reader of standard output has gone, as `head` does. It ends the program without a message.
struct OutputClosed : std::exception {};

// Each ends the last line, and throws if standard output cannot take it. Pass names from a model through printable().
void print(std::string_view text);
void print_json(const Json& json);

enum class Style : std::uint8_t { kBold, kFaint, kGood, kWarning, kBad };

// For print(): coloured only if standard output is a terminal and NO_COLOR is not set.
std::string styled(Style style, std::string_view text);

// One line each on standard error, made printable.
void print_notes(const std::vector<std::string>& notes);
void print_warning(std::string_view warning);
void print_warnings(const std::vector<std::string>& warnings);
void print_error(std::string_view error);

// Writes the report as --json prints it, unless the path is empty.
template <class Report>
void save_result(const std::filesystem::path& path, const Report& report) {
  if (!path.empty()) write_file(path, to_text(to_json(report)) + '\n');
}

// A tool's warnings and then its result.
template <class Report>
void print_report(const Report& report, bool as_json) {
  print_warnings(report.warnings);
  if (as_json) {
    print_json(to_json(report));
  } else {
    print(to_text(report));
  }
}

// Opens a session and prints its warnings.
Session open_and_warn(const ModelSource& model, const SessionOptions& options);

// A bar that appears once work has taken half a second, on a terminal only, and is wiped when it ends.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void set_label(std::string_view label) { label_ = label; }
  void update(double fraction_done);

 private:
  std::string label_;
  std::chrono::steady_clock::time_point next_draw_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  bool drawn_ = false;
};

}  // namespace tindra::cli
