#include "base/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace tindra {
namespace {

std::string system_reason(int number) { return std::generic_category().message(number); }

// Dropping pages of any other kind of memory would zero them, so the live mappings are kept track of.
struct LiveMappings {
  std::mutex mutex;
  std::vector<std::span<const std::byte>> ranges;
};

LiveMappings& live_mappings() {
  static auto* const mappings = new LiveMappings;  // Never destroyed: a static session may outlive other statics.
  return *mappings;
}

struct UnfinishedFiles {
  std::mutex mutex;
  std::vector<std::filesystem::path> paths;
};

UnfinishedFiles& unfinished_files() {
  static auto* const files = new UnfinishedFiles;  // Never destroyed: a signal may come while the program exits.
  return *files;
}

void forget_unfinished(const std::filesystem::path& path) {
  const std::scoped_lock lock(unfinished_files().mutex);
  std::erase(unfinished_files().paths, path);
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  // O_NONBLOCK, or opening a pipe would wait for its writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    const int number = errno;
    fail(ErrorCode::kFileAccess, "cannot open '{}': {}", path.string(), system_reason(number));
  }
  TINDRA_REQUIRE(S_ISREG(status.st_mode), kFileAccess, "cannot open '{}': it is {}", path.string(),
                 S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return std::shared_ptr<const MappedFile>(new MappedFile({}));
  const void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data == MAP_FAILED) {
    const int number = errno;
    fail(ErrorCode::kFileAccess, "cannot map '{}': {}", path.string(), system_reason(number));
  }
  std::shared_ptr<const MappedFile> mapped(new MappedFile({static_cast<const std::byte*>(data), size}));
  const std::scoped_lock lock(live_mappings().mutex);
  live_mappings().ranges.push_back(mapped->bytes_);
  return mapped;
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  {
    const std::scoped_lock lock(live_mappings().mutex);
    std::erase_if(live_mappings().ranges, [&](const auto& range) { return range.data() == bytes_.data(); });
  }
  munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

std::shared_ptr<const void> MappedFile::lease(std::span<const std::byte> range) const {
  return {range.data(), [file = shared_from_this(), range](const void*) { release_mapped_pages(range); }};
}

void release_mapped_pages(std::span<const std::byte> range) {
  constexpr std::size_t kWorthASystemCall = std::size_t{128} << 10U;
  if (range.size() < kWorthASystemCall) return;
  const auto address_of = [](std::span<const std::byte> bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
  };
  const std::uintptr_t start = address_of(range);
  {
    const std::scoped_lock lock(live_mappings().mutex);
    const auto holds_range = [&](std::span<const std::byte> mapping) {
      return start >= address_of(mapping) && start + range.size() <= address_of(mapping) + mapping.size();
    };
    if (std::ranges::none_of(live_mappings().ranges, holds_range)) return;
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t head = (page - start % page) % page;
  madvise(const_cast<std::byte*>(range.data()) + head, (range.size() - head) / page * page, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path_, ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    // Renaming would replace a device such as /dev/null. A folder fails here, with the right reason.
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_with_errno();
    return;
  }
  static std::atomic<unsigned> serial{0};
  const std::scoped_lock lock(unfinished_files().mutex);
  while (descriptor_ < 0) {
    temporary_ = path_.parent_path() / fmt::format(".tindra-{}-{}.partial", getpid(), serial++);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail_with_errno();
  }
  unfinished_files().paths.push_back(temporary_);
  if (std::filesystem::exists(status)) std::filesystem::permissions(temporary_, status.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  forget_unfinished(temporary_);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void AtomicFile::commit() {
  if (!temporary_.empty() && fsync(descriptor_) != 0) fail_with_errno();
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (!temporary_.empty() && rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno();
  forget_unfinished(std::exchange(temporary_, {}));
}

void abandon_unfinished_files() {
  unfinished_files().mutex.lock();
  for (const std::filesystem::path& path : unfinished_files().paths) unlink(path.c_str());
}

void AtomicFile::fail_with_errno() const {
  const int number = errno;
  fail(ErrorCode::kFileAccess, "cannot write '{}': {}", path_.string(), system_reason(number));
}

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void write_file(const std::filesystem::path& path, std::string_view text) {
  write_file(path, std::as_bytes(std::span(text)));
}

}  // namespace tindra
