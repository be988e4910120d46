#pragma once

#include <string_view>

namespace tindra {

// A shared library that is loaded when it is first needed, and then stays. libtiff and libsndfile bring some
// fifteen others with them, which linking would load at every start.
class LoadedLibrary {
 public:
  // `file` is a name that the build defines. `purpose` completes "is needed to".
  LoadedLibrary(const char* file, std::string_view purpose);

  void* find(const char* function) const;

 private:
  void* handle_;
};

}  // namespace tindra

// A member of a LoadedLibrary's subclass, which has the name and the type of the library's function.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a name that is declared cannot have them.
#define TINDRA_LOADED_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
