#include "formats/tensor_files/zip.hpp"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/loaded_library.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"

namespace tindra {
namespace {

struct LibZip : LoadedLibrary {
  LibZip() : LoadedLibrary(TINDRA_ZIP_LIBRARY, "read and write .npz files") {}

  TINDRA_LOADED_FUNCTION(zip_close);
  TINDRA_LOADED_FUNCTION(zip_discard);
  TINDRA_LOADED_FUNCTION(zip_error_fini);
  TINDRA_LOADED_FUNCTION(zip_error_strerror);
  TINDRA_LOADED_FUNCTION(zip_fclose);
  TINDRA_LOADED_FUNCTION(zip_file_add);
  TINDRA_LOADED_FUNCTION(zip_file_set_dostime);
  TINDRA_LOADED_FUNCTION(zip_file_strerror);
  TINDRA_LOADED_FUNCTION(zip_fopen_index);
  TINDRA_LOADED_FUNCTION(zip_fread);
  TINDRA_LOADED_FUNCTION(zip_get_num_entries);
  TINDRA_LOADED_FUNCTION(zip_open_from_source);
  TINDRA_LOADED_FUNCTION(zip_set_file_compression);
  TINDRA_LOADED_FUNCTION(zip_source_buffer_create);
  TINDRA_LOADED_FUNCTION(zip_source_buffer_fragment);
  TINDRA_LOADED_FUNCTION(zip_source_free);
  TINDRA_LOADED_FUNCTION(zip_source_function_create);
  TINDRA_LOADED_FUNCTION(zip_stat_index);
  TINDRA_LOADED_FUNCTION(zip_stat_init);
  TINDRA_LOADED_FUNCTION(zip_strerror);
};

const LibZip& libzip() {
  static const LibZip library;
  return library;
}

using ZipArchive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

// Takes over `source`, which is null if libzip had no memory for it.
ZipArchive open_archive(zip_source_t* source, int flags) {
  if (source == nullptr) throw std::bad_alloc();
  zip_error_t error{};
  ZipArchive archive(libzip().zip_open_from_source(source, flags, &error), libzip().zip_discard);
  if (archive) return archive;
  libzip().zip_source_free(source);
  const std::string reason =
      error.zip_err == ZIP_ER_NOZIP ? "its list of members is missing" : libzip().zip_error_strerror(&error);
  libzip().zip_error_fini(&error);
  fail(ErrorCode::kInvalidFile, "the archive is truncated or damaged: {}", reason);
}

// Only a claim that the archive's size bears out is given memory.
void require_readable(const zip_stat_t& member, std::size_t archive_size) {
  TINDRA_REQUIRE(member.encryption_method == ZIP_EM_NONE, kUnsupported, "it is encrypted");
  TINDRA_REQUIRE(member.comp_method == ZIP_CM_STORE || member.comp_method == ZIP_CM_DEFLATE, kUnsupported,
                 "its compression method {} is not supported. Save it with numpy.savez_compressed", member.comp_method);
  const std::uint64_t best_ratio = member.comp_method == ZIP_CM_DEFLATE ? 1032 : 1;
  TINDRA_REQUIRE(member.comp_size <= archive_size && member.size / best_ratio <= member.comp_size, kInvalidFile,
                 "its size is wrong: the archive is damaged");
}

// The result has a spare byte. Asking for it shows a member that runs on, and makes libzip verify the checksum.
Buffer unpack_member(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(libzip().zip_fopen_index(archive, member.index, 0),
                                                               libzip().zip_fclose);
  TINDRA_REQUIRE(file, kInvalidFile, "the archive is damaged: {}", libzip().zip_strerror(archive));
  Buffer content(member.size + 1);
  std::size_t size = 0;
  for (zip_int64_t count = 1; count != 0 && size <= member.size; size += static_cast<std::size_t>(count)) {
    constexpr std::size_t kStep = std::size_t{1} << 30U;  // zlib counts in 32 bits.
    count = libzip().zip_fread(file.get(), content.data() + size, std::min<std::size_t>(kStep, member.size + 1 - size));
    TINDRA_REQUIRE(count >= 0, kInvalidFile, "the archive is damaged: {}", libzip().zip_file_strerror(file.get()));
  }
  TINDRA_REQUIRE(size == member.size, kInvalidFile, "its size is wrong: the archive is damaged");
  return content;
}

// What libzip writes to. It goes back to each member's header once it knows the checksum, which a pipe does not allow,
// so an archive for a pipe is put together in memory.
class ArchiveSink {
 public:
  explicit ArchiveSink(AtomicFile& file) : file_(file) {}

  // An exception must not pass through libzip, so it waits for rethrow().
  static zip_int64_t callback(void* sink, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& self = *static_cast<ArchiveSink*>(sink);
    try {
      return self.obey(command, data, size);
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  zip_int64_t obey(zip_source_cmd_t command, void* data, std::size_t size) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: libzip().zip_stat_init(static_cast<zip_stat_t*>(data)); return sizeof(zip_stat_t);
      case ZIP_SOURCE_WRITE: write({static_cast<const char*>(data), size}); return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_SEEK_WRITE: seek(*static_cast<const zip_source_args_seek_t*>(data)); return 0;
      case ZIP_SOURCE_COMMIT_WRITE: file_.write(held_); return 0;
      case ZIP_SOURCE_ERROR: {
        constexpr std::array<int, 2> kCodes = {ZIP_ER_WRITE, 0};
        std::memcpy(data, kCodes.data(), sizeof(kCodes));
        return sizeof(kCodes);
      }
      default: return 0;  // There is nothing to read, and the file is its owner's to open and close.
    }
  }

  void seek(const zip_source_args_seek_t& to) {
    TINDRA_ASSERT(to.whence == SEEK_SET);
    position_ = static_cast<std::size_t>(to.offset);
  }

  void write(std::string_view bytes) {
    if (!file_.can_overwrite()) {
      held_.replace(position_, bytes.size(), bytes);
    } else if (position_ == file_.size()) {
      file_.write(bytes);
    } else {
      file_.overwrite(position_, bytes);
    }
    position_ += bytes.size();
  }

  AtomicFile& file_;
  std::string held_;
  std::size_t position_ = 0;
  std::exception_ptr failure_;
};

// False if libzip refuses, and then the archive has the reason.
bool add_member(zip_t* archive, const ZipMember& member) {
  TINDRA_REQUIRE(member.name.size() <= 0xFFFF, kLimitExceeded, "a name of {} bytes is too long for an archive",
                 member.name.size());
  TINDRA_REQUIRE(member.name.find('\0') == std::string::npos, kUnsupported,
                 "the name '{}' has a null character, which an archive cannot hold", printable(member.name));
  std::vector<zip_buffer_fragment_t> pieces;
  pieces.reserve(member.content.size());
  for (const std::string_view piece : member.content)
    pieces.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
  zip_source_t* const source = libzip().zip_source_buffer_fragment(archive, pieces.data(), pieces.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = libzip().zip_file_add(archive, member.name.c_str(), source, ZIP_FL_OVERWRITE);
  if (index < 0) {
    libzip().zip_source_free(source);
    return false;
  }
  constexpr zip_uint16_t kFirstDay = 0x21;  // 1 January 1980: equal tensors give equal files.
  return libzip().zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         libzip().zip_file_set_dostime(archive, index, 0, kFirstDay, 0) == 0;
}

}  // namespace

void read_zip(std::string_view archive, FunctionRef<void(std::string_view, std::string_view)> visit) {
  TINDRA_REQUIRE(!archive.empty(), kInvalidFile, "the archive is truncated: it has no bytes");
  const ZipArchive opened =
      open_archive(libzip().zip_source_buffer_create(archive.data(), archive.size(), 0, nullptr), ZIP_RDONLY);
  std::vector<zip_stat_t> members(libzip().zip_get_num_entries(opened.get(), 0));
  std::uint64_t allowance = std::max<std::uint64_t>(kMaxInflatedBytes, archive.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    TINDRA_REQUIRE(libzip().zip_stat_index(opened.get(), i, ZIP_FL_ENC_RAW, &members[i]) == 0, kInvalidFile,
                   "the archive is damaged: {}", libzip().zip_strerror(opened.get()));
    TINDRA_REQUIRE(members[i].size <= allowance, kLimitExceeded,
                   "the archive inflates to more than the limit of {} GiB. Save it without compression",
                   kMaxInflatedBytes >> 30U);
    allowance -= members[i].size;
  }
  for (const zip_stat_t& member : members) {
    with_context([&] { return fmt::format("the member '{}'", printable(member.name)); },
                 [&] {
                   require_readable(member, archive.size());
                   const Buffer content = unpack_member(opened.get(), member);
                   visit(member.name, {reinterpret_cast<const char*>(content.data()), member.size});
                 });
  }
}

void write_zip(const std::filesystem::path& path, std::span<const ZipMember> members) {
  // libzip writes nothing for an archive without members, where NumPy expects the end record alone.
  constexpr std::array<char, 22> kEmptyArchive = {'P', 'K', 5, 6};
  if (members.empty()) return write_file(path, std::as_bytes(std::span(kEmptyArchive)));

  AtomicFile file(path);
  ArchiveSink sink(file);
  ZipArchive archive =
      open_archive(libzip().zip_source_function_create(ArchiveSink::callback, &sink, nullptr), ZIP_TRUNCATE);
  const auto add = [&](const ZipMember& member) { return add_member(archive.get(), member); };
  if (!std::ranges::all_of(members, add) || libzip().zip_close(archive.get()) != 0) {
    sink.rethrow();
    fail(ErrorCode::kFileAccess, "cannot write '{}': {}", path.string(), libzip().zip_strerror(archive.get()));
  }
  static_cast<void>(archive.release());  // NOLINT(bugprone-unused-return-value): closing has freed it.
  file.commit();
}

}  // namespace tindra
