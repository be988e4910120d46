#include "base/loaded_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace tindra {

LoadedLibrary::LoadedLibrary(const char* file, std::string_view purpose)
    : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  TINDRA_REQUIRE(handle_ != nullptr, kUnsupported, "{} is needed to {}, and cannot be loaded ({}). Install it", file,
                 purpose, dlerror());
}

void* LoadedLibrary::find(const char* function) const {
  void* address = dlsym(handle_, function);
  TINDRA_REQUIRE(address != nullptr, kUnsupported, "a library is older than Tindra needs ({})", dlerror());
  return address;
}

}  // namespace tindra
