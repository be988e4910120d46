#include "base/error.hpp"

#include <utility>

namespace tindra {

Error::Error(ErrorCode code, std::string cause, const std::string& remedy) : code_(code), message_(std::move(cause)) {
  if (!remedy.empty()) message_ += ". " + remedy;
}

Error& Error::add_context(const std::string& context) {
  message_ = context + ": " + message_;
  return *this;
}

void throw_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

}  // namespace tindra
