#include "formats/onnx/foreign_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>

#include "base/error.hpp"

namespace tindra {
namespace {

using namespace std::string_view_literals;

struct ForeignKind {
  std::string_view what;
  std::string_view remedy;
};

struct MagicBytes {
  std::size_t offset;
  std::string_view bytes;
  ForeignKind kind;
};

constexpr std::string_view kUnpack = "Unpack it and use the file inside";
constexpr std::string_view kConvert = "Export the model to ONNX from the framework that made it";
constexpr std::string_view kArgumentOrder = "Check the order of the arguments";
constexpr ForeignKind kCheckpoint = {"a PyTorch checkpoint", "Load it in PyTorch and export it with torch.onnx.export"};

constexpr std::array<MagicBytes, 15> kMagicBytes = {{
    {0, "version https://git-lfs", {"a Git LFS pointer", "Run `git lfs pull` to fetch the real file"}},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", kCheckpoint},
    {0, "PK\x03\x04", {"a zip archive", kUnpack}},
    {0, "PK\x05\x06", {"a zip archive", kUnpack}},
    {0, "\x1f\x8b", {"a gzip archive", kUnpack}},
    {0, "BZh", {"a bzip2 archive", kUnpack}},
    {0, "\xfd\x37zXZ", {"an xz archive", kUnpack}},
    {0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack}},
    {0, "7z\xbc\xaf", {"a 7-Zip archive", kUnpack}},
    {257, "ustar", {"a tar archive", kUnpack}},
    {0, "\x89HDF", {"an HDF5 (Keras) file", kConvert}},
    {4, "TFL3", {"a TensorFlow Lite model", kConvert}},
    {0, "\x93NUMPY", {"a NumPy array", kArgumentOrder}},
    {0, "\x89PNG", {"a PNG image", kArgumentOrder}},
    {0, "\xff\xd8\xff", {"a JPEG image", kArgumentOrder}},
}};

bool has_at(std::string_view content, std::size_t offset, std::string_view bytes) {
  return content.size() >= offset && content.substr(offset).starts_with(bytes);
}

std::optional<ForeignKind> identify_text(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto mentions = [&](std::string_view tag) { return lower.find(tag) != std::string::npos; };
  if (lower.starts_with('<') && std::ranges::any_of(std::array{"html"sv, "<head"sv, "<body"sv}, mentions)) {
    return ForeignKind{"an HTML page",
                       "Download it again from the link to the raw file, not to the page that shows it"};
  }
  if (lower.starts_with('{')) return ForeignKind{"JSON text", "If it was downloaded, it may hold the server's error"};
  return std::nullopt;
}

std::optional<ForeignKind> identify(std::string_view content) {
  const std::string_view head = content.substr(0, 1024);
  if (head.starts_with("PK\x03\x04") && head.find("data.pkl") != std::string_view::npos) return kCheckpoint;
  for (const MagicBytes& magic : kMagicBytes) {
    if (has_at(head, magic.offset, magic.bytes)) return magic.kind;
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return ForeignKind{"a Python pickle, such as a PyTorch checkpoint", kCheckpoint.remedy};
  }
  if (has_at(head, 4, "\0\0\0\0{\""sv)) return ForeignKind{"a safetensors file, which holds only weights", kConvert};
  if (head.starts_with("GGUF")) return ForeignKind{"a GGUF model", kConvert};
  if (has_at(head, 4, "ORTM")) return ForeignKind{"in ONNX Runtime's own format", "Use the file it was made from"};
  return identify_text(head);
}

}  // namespace

void refuse_foreign_file(std::string_view content, std::string_view wanted) {
  if (content.empty()) throw Error(ErrorCode::kInvalidFile, "the file is empty", "Download or export it again");
  if (const std::optional<ForeignKind> kind = identify(content)) {
    throw Error(ErrorCode::kInvalidFile, fmt::format("the file is {}, not {}", kind->what, wanted),
                std::string(kind->remedy));
  }
}

}  // namespace tindra
