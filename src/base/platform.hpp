#pragma once

namespace tindra {

// A browser hands a model over in memory. Asking this lets the compiler leave out all that serves files.
#ifdef __EMSCRIPTEN__
inline constexpr bool kHasFiles = false;
#else
inline constexpr bool kHasFiles = true;
#endif

}  // namespace tindra
