#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/function_ref.hpp"

// As much of the zip format as .npz files use: stored and deflated members, and zip64.

namespace tindra {

// Of all members together. An archive that is itself larger may hold its own size.
inline constexpr std::uint64_t kMaxInflatedBytes = std::uint64_t{4} << 30U;

// Calls `visit(name, content)` for each member, once its checksum is verified. Errors name the member.
void read_zip(std::string_view archive, FunctionRef<void(std::string_view, std::string_view)> visit);

// Members are stored uncompressed, as tensors rarely shrink.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  void add(std::string_view name, std::initializer_list<std::string_view> content);
  void commit();

 private:
  AtomicFile file_;
  std::string directory_;
  std::uint64_t member_count_ = 0;
};

}  // namespace tindra
