#include "tools/bench/machine.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <fstream>

#include "base/memory.hpp"
#include "base/thread_pool.hpp"

namespace tindra {
namespace {

// From a file of "key: value" lines.
std::optional<std::string> system_fact(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t start = line.find_first_not_of(": \t", key.size());
    if (line.starts_with(key) && start != std::string::npos) return line.substr(start);
  }
  return std::nullopt;
}

std::optional<std::size_t> process_bytes(std::string_view key) {
  const std::optional<std::string> kibibytes = system_fact("/proc/self/status", key);
  if (!kibibytes) return std::nullopt;
  return std::strtoull(kibibytes->c_str(), nullptr, 10) * 1024;
}

}  // namespace

Machine describe_machine() {
  utsname names{};
  uname(&names);
  Machine machine{.processor = system_fact("/proc/cpuinfo", "model name").value_or(names.machine),
                  .cores = available_cores(),
                  .memory_bytes = physical_memory(),
                  .system = fmt::format("{} {} {}", names.sysname, names.release, names.machine)};
#ifdef __clang__
  machine.compiler = __VERSION__;
#else
  machine.compiler = "GCC " __VERSION__;
#endif
#ifdef __OPTIMIZE__
  machine.optimized_build = true;
#endif
  return machine;
}

PeakMemory::PeakMemory() {
  release_free_memory();  // Or memory that is reused would go uncounted.
  peak_was_reset_ = static_cast<bool>(std::ofstream("/proc/self/clear_refs") << "5" << std::flush);
  resident_before_ = process_bytes("VmRSS");
  peak_before_ = process_bytes("VmHWM");
}

std::optional<std::size_t> PeakMemory::bytes() const {
  const std::optional<std::size_t> peak = process_bytes("VmHWM");
  if (!peak || !resident_before_ || (!peak_was_reset_ && peak == peak_before_)) return std::nullopt;
  return *peak > *resident_before_ ? *peak - *resident_before_ : 0;
}

}  // namespace tindra
