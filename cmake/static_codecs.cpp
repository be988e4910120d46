// Debian's static libpng and libjpeg are compiled for programs. All that keeps them out of a shared module is that they
// expect `stderr` within the same binary, so the linker's --wrap=stderr points them at this copy.
#include <cstdio>

extern "C" {
extern std::FILE* real_stderr asm("__real_stderr");
[[gnu::visibility("hidden")]] std::FILE* wrapped_stderr asm("__wrap_stderr") = real_stderr;
}
