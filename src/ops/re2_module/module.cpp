#include "ops/re2_module/module.hpp"

#include <re2/re2.h>

namespace {

const RE2& as_re2(const void* regex) { return *static_cast<const RE2*>(regex); }

}  // namespace

void* tindra_re2_compile(const char* pattern, std::size_t size) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  return new RE2(re2::StringPiece(pattern, size), options);
}

void tindra_re2_free(void* regex) { delete static_cast<RE2*>(regex); }

const char* tindra_re2_error(const void* regex) { return as_re2(regex).ok() ? nullptr : as_re2(regex).error().c_str(); }

bool tindra_re2_matches(const void* regex, const char* text, std::size_t size) {
  return RE2::FullMatch(re2::StringPiece(text, size), as_re2(regex));
}

const char* tindra_re2_find(const void* regex, const char* text, std::size_t size, std::size_t start,
                            std::size_t* length) {
  re2::StringPiece match;
  if (!as_re2(regex).Match(re2::StringPiece(text, size), start, size, RE2::UNANCHORED, &match, 1)) return nullptr;
  *length = match.size();
  return match.data();
}
