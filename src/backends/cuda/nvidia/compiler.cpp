#include "backends/cuda/nvidia/compiler.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace tindra {
std::span<const std::byte> cuda_device_functions();
}  // namespace tindra

namespace tindra::cuda {
namespace {

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A file holds a checksum of the code, all that the code was made from, and the code. Whatever is wrong with the cache,
// it only costs the time to compile again.
class CodeCache {
 public:
  explicit CodeCache(std::string recipe) : recipe_(std::move(recipe)) {
    const char* own = std::getenv("TINDRA_KERNEL_CACHE");
    const char* caches = std::getenv("XDG_CACHE_HOME");
    const char* home = std::getenv("HOME");
    if (own != nullptr) {
      folder_ = own;
    } else if (caches != nullptr && *caches != 0) {
      folder_ = std::filesystem::path(caches) / "tindra" / "kernels";
    } else if (home != nullptr && *home != 0) {
      folder_ = std::filesystem::path(home) / ".cache" / "tindra" / "kernels";
    }
  }

  std::optional<std::string> read() const {
    if (folder_.empty()) return std::nullopt;
    try {
      const std::shared_ptr<const MappedFile> file = MappedFile::open(path());
      const std::string_view content = text_of(file->bytes());
      const std::string_view code = content.substr(std::min(content.size(), heading("").size()));
      return content.starts_with(heading(code)) ? std::optional<std::string>(code) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool write(const std::string& code) const {
    if (folder_.empty()) return false;
    try {
      std::filesystem::create_directories(folder_);
      write_file(path(), heading(code) + code);
      remove_oldest();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

 private:
  static constexpr std::string_view kExtension = ".kernels";

  std::filesystem::path path() const { return folder_ / fmt::format("{:016x}{}", hash_text(recipe_), kExtension); }
  std::string heading(std::string_view code) const { return fmt::format("{:016x}\n{}", hash_text(code), recipe_); }

  void remove_oldest() const {
    constexpr std::size_t kMostFiles = 256;
    std::vector<std::pair<std::filesystem::file_time_type, std::filesystem::path>> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      if (entry.path().extension() == kExtension) files.emplace_back(entry.last_write_time(), entry.path());
    }
    std::ranges::sort(files);
    for (std::size_t i = kMostFiles; i < files.size(); ++i) std::filesystem::remove(files[i - kMostFiles].second);
  }

  std::string recipe_;
  std::filesystem::path folder_;  // Empty if there is to be no cache.
};

std::string run_nvrtc(const Nvrtc& nvrtc, const std::string& source, std::span<const char* const> options) {
  Handle program = nullptr;
  nvrtc.nvrtcCreateProgram(&program, source.c_str(), "tindra_kernels.cu", 0, nullptr, nullptr);
  const Owned owner(program, [&](Handle doomed) { static_cast<void>(nvrtc.nvrtcDestroyProgram.attempt(&doomed)); });
  const Status status = nvrtc.nvrtcCompileProgram.attempt(program, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  const auto describe_log = [&] {
    constexpr std::size_t kMostShown = 600;
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    std::vector<char> log(size + 1);
    nvrtc.nvrtcGetProgramLog(program, log.data());
    return fmt::format("compiling kernels ({})", printable(std::string_view(log.data()).substr(0, kMostShown)));
  };
  with_context(describe_log, [&] { nvrtc.nvrtcCompileProgram.check(status); });
  nvrtc.nvrtcGetCUBINSize(program, &size);
  std::string code(size, '\0');
  nvrtc.nvrtcGetCUBIN(program, code.data());
  return code;
}

}  // namespace

std::string compile_kernels(const Nvrtc& nvrtc, int architecture, const std::string& kernels) {
  // Machine code and not PTX, which a driver older than NVRTC could not read.
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options = {target.c_str(), "--std=c++17"};
  const std::string source = std::string(text_of(cuda_device_functions())) + kernels;
  int major = 0;
  int minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  const CodeCache cache(fmt::format("NVRTC {}.{} {}\n{}", major, minor, join(options, " "), source));
  if (std::optional<std::string> code = cache.read()) return std::move(*code);
  std::string code = run_nvrtc(nvrtc, source, options);
  cache.write(code);
  return code;
}

}  // namespace tindra::cuda
