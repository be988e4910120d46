#include <algorithm>
#include <cctype>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "formats/image/codecs.hpp"

namespace tindra {
namespace {

std::optional<ImageFormat> format_by_content(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (text.starts_with("\xFF\xD8\xFF")) return ImageFormat::kJpeg;
  return std::nullopt;
}

std::optional<ImageFormat> format_by_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (extension == ".png") return ImageFormat::kPng;
  if (extension == ".jpg" || extension == ".jpeg") return ImageFormat::kJpeg;
  return std::nullopt;
}

}  // namespace

bool is_image(std::span<const std::byte> bytes) { return format_by_content(bytes).has_value(); }

bool has_image_extension(const std::filesystem::path& path) { return format_by_extension(path).has_value(); }

ImageFormat image_format_for(const std::filesystem::path& path) {
  const std::optional<ImageFormat> format = format_by_extension(path);
  if (!format) {
    throw Error(ErrorCode::kInvalidArgument, path.string() + ": the name does not tell which picture format to write",
                "End it with .png, .jpg or .jpeg");
  }
  return *format;
}

Image decode_image(std::span<const std::byte> bytes) {
  TINDRA_REQUIRE(!bytes.empty(), kInvalidFile, "the file is empty");
  const std::optional<ImageFormat> format = format_by_content(bytes);
  if (!format) throw Error(ErrorCode::kInvalidFile, "not a PNG or JPEG picture", "Convert it to one of those");
  const std::span data(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  return format == ImageFormat::kPng ? decode_png(data) : decode_jpeg(data);
}

Image read_image(const std::filesystem::path& path) {
  const auto file = MappedFile::open(path);
  return with_context([&] { return path.string(); }, [&] { return decode_image(file->bytes()); });
}

void require_writable(const std::filesystem::path& path, std::int64_t width, std::int64_t height) {
  const bool is_png = image_format_for(path) == ImageFormat::kPng;
  const std::int64_t max_side = is_png ? kMaxPngSide : kMaxJpegSide;
  TINDRA_REQUIRE(std::max(width, height) <= max_side && width * height <= kMaxImagePixels, kLimitExceeded,
                 "{}: a picture of {} x {} pixels is over the limit of {} megapixels, or of {} a side for {}",
                 path.string(), width, height, kMaxImagePixels / 1'000'000, max_side, is_png ? "PNG" : "JPEG");
  // Opening and closing a pipe would end its reader.
  std::error_code ignored;
  if (!std::filesystem::is_fifo(path, ignored)) const AtomicFile trial(path);
}

void write_image(const std::filesystem::path& path, const Image& image) {
  require_writable(path, image.width(), image.height());
  const EncodedImage file = with_context(
      [&] { return path.string(); },
      [&] { return image_format_for(path) == ImageFormat::kPng ? encode_png(image) : encode_jpeg(image); });
  write_file(path, std::as_bytes(std::span(file)));
}

}  // namespace tindra
