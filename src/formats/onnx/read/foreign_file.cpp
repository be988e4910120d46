#include "formats/onnx/read/foreign_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>

#include "base/error.hpp"

namespace tindra {
namespace {

using namespace std::string_view_literals;

// What to do with a file that was given as a model, and with one that was given as data.
struct Remedies {
  std::string_view as_model;
  std::string_view as_data = as_model;
};

struct FileKind {
  std::string_view what;
  Remedies remedies;
  FileFormat format = FileFormat::kOther;
};

// A file is of this kind if it has `bytes` at `offset`, and also `subtype` at byte 8, where containers name theirs.
struct MagicBytes {
  std::size_t offset;
  std::string_view bytes;
  FileKind kind;
  std::string_view subtype;
};

constexpr std::string_view kArgumentOrder = "Check the path, and the order of the arguments";
constexpr Remedies kUnpack = {"Unpack it and use the file inside"};
constexpr Remedies kForOtherModel = {kRemedyForOtherFormat, kArgumentOrder};
constexpr Remedies kForCheckpoint = {
    "Download the model's ONNX version, or load it with the model's own code and call torch.onnx.export",
    "Load it in Python and save its tensors with numpy.savez"};
constexpr Remedies kForPicture = {kArgumentOrder, kReadablePictures};
constexpr Remedies kForSound = {kArgumentOrder, "Sound is read from WAV files"};
constexpr Remedies kForNumbers = {kArgumentOrder, kReadableTensors};
constexpr Remedies kMisplaced = {kArgumentOrder};

constexpr FileKind kCheckpoint = {"a PyTorch checkpoint", kForCheckpoint};
constexpr FileKind kOnnxModel = {"an ONNX model", kMisplaced};
constexpr FileKind kZipArchive = {"a zip archive", kUnpack, FileFormat::kZip};
constexpr FileKind kTiffImage = {"a TIFF image", kMisplaced, FileFormat::kTiff};
constexpr FileKind kHeifImage = {"a HEIC (HEIF) image", kForPicture};
constexpr FileKind kAvifImage = {"an AVIF image", kForPicture};
constexpr FileKind kJpegXlImage = {"a JPEG XL image", kForPicture};
constexpr FileKind kWavSound = {"WAV sound", kMisplaced, FileFormat::kWav};
constexpr FileKind kMp3Sound = {"MP3 sound", kForSound};

// The first that matches counts.
constexpr auto kMagicBytes = std::to_array<MagicBytes>({
    {0, "version https://git-lfs", {"a Git LFS pointer", {kRemedyForLfsPointer}}},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", kCheckpoint},
    {0, "\x93NUMPY", {"a NumPy array", kMisplaced, FileFormat::kNpy}},
    {0, "PK\x03\x04", kZipArchive},
    {0, "PK\x05\x06", kZipArchive},
    {0, "\x1f\x8b", {"a gzip archive", kUnpack}},
    {0, "BZh", {"a bzip2 archive", kUnpack}},
    {0, "\xfd\x37zXZ", {"an xz archive", kUnpack}},
    {0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack}},
    {0, "7z\xbc\xaf", {"a 7-Zip archive", kUnpack}},
    {0, "Rar!\x1a", {"a RAR archive", kUnpack}},

    {0, "\x89PNG", {"a PNG image", kMisplaced, FileFormat::kPng}},
    {0, "\xff\xd8\xff", {"a JPEG image", kMisplaced, FileFormat::kJpeg}},
    {0, "RIFF", {"a WebP image", kMisplaced, FileFormat::kWebp}, "WEBP"},
    {0, "II*\0"sv, {"a camera's raw image", kForPicture}, "CR\x02"},
    {0, "II*\0"sv, kTiffImage},
    {0, "MM\0*"sv, kTiffImage},
    {0, "II+\0"sv, kTiffImage},
    {0, "MM\0+"sv, kTiffImage},
    {0, "GIF87a", {"a GIF image", kForPicture}},
    {0, "GIF89a", {"a GIF image", kForPicture}},
    {4, "ftyp", kAvifImage, "avi"},
    {4, "ftyp", kHeifImage, "he"},
    {4, "ftyp", kHeifImage, "mif1"},
    {4, "ftyp", kHeifImage, "msf1"},
    {0, "\xff\x0a", kJpegXlImage},
    {0, "\0\0\0\x0cJXL "sv, kJpegXlImage},
    {0, "\0\0\0\x0cjP  "sv, {"a JPEG 2000 image", kForPicture}},
    {0, "8BPS", {"a Photoshop image", kForPicture}},
    {0, "v/1\x01", {"an OpenEXR image", kForPicture}},
    {0, "qoif", {"a QOI image", kForPicture}},
    {0, "P4\n", {"a PBM image", kForPicture}},
    {0, "P5\n", {"a PGM image", kForPicture}},
    {0, "P6\n", {"a PPM image", kForPicture}},

    {0, "RIFF", kWavSound, "WAVE"},
    {0, "RIFX", kWavSound, "WAVE"},
    {0, "RF64", kWavSound, "WAVE"},
    {0, "ID3", kMp3Sound},
    {0, "\xff\xfb", kMp3Sound},
    {0, "\xff\xfa", kMp3Sound},
    {0, "\xff\xf3", kMp3Sound},
    {0, "\xff\xe3", kMp3Sound},
    {0, "\xff\xf1", {"AAC sound", kForSound}},
    {0, "fLaC", {"FLAC sound", kForSound}},
    {0, "OggS", {"Ogg sound", kForSound}},
    {0, "FORM", {"AIFF sound", kForSound}, "AIF"},
    {4, "ftyp", {"M4A sound", kForSound}, "M4A"},
    {4, "ftyp", {"an MP4 or QuickTime video", kForPicture}},
    {0, "RIFF", {"an AVI video", kForPicture}, "AVI "},
    {0, "\x1a\x45\xdf\xa3", {"a Matroska or WebM video", kForPicture}},

    {0, "\x89HDF", {"an HDF5 (Keras) file", {kForOtherModel.as_model, kReadableTensors}}},
    {4, "TFL3", {"a TensorFlow Lite model", kForOtherModel}},
    {0, "GGUF", {"a GGUF model", kForOtherModel}},
    {4, "ORTM", {"in ONNX Runtime's own format", {kRemedyForOrtFile, kArgumentOrder}}},
    {0, "\x89TINDRA\n", {"a compiled Tindra model", {"Use the file it was made from", kArgumentOrder}}},
    {0, "MATLAB ", {"a MATLAB file", kForNumbers}},
    {0, "PAR1", {"a Parquet table", kForNumbers}},
    {0, "ARROW1", {"an Arrow table", kForNumbers}},
    {0, "SQLite format", {"an SQLite database", kForNumbers}},
    {0, "%PDF-", {"a PDF document", kForPicture}},
    {0, "\177ELF", {"a program or library", kMisplaced}},
    {257, "ustar", {"a tar archive", kUnpack}},
    {128, "DICM", {"a DICOM image", kForPicture}},
});

constexpr std::size_t kHeadBytes = 1024;

bool has_at(std::string_view content, std::size_t offset, std::string_view bytes) {
  return content.substr(std::min(offset, content.size())).starts_with(bytes);
}

// Past the end lie zeros.
unsigned byte_at(std::string_view content, std::size_t offset) {
  return offset < content.size() ? static_cast<unsigned char>(content[offset]) : 0;
}

// Two letters are too weak a mark, so the size of the second header must be one that exists.
bool is_bmp(std::string_view head) {
  constexpr std::array kHeaderSizes{12U, 40U, 52U, 56U, 64U, 108U, 124U};
  return head.starts_with("BM") && std::ranges::count(kHeaderSizes, byte_at(head, 14)) != 0 &&
         has_at(head, 15, "\0\0\0"sv);
}

// A JSON object follows its own length, which the format limits to 100 MB.
bool is_safetensors(std::string_view head) { return byte_at(head, 3) < 6 && has_at(head, 4, "\0\0\0\0{"sv); }

// The archive's first member is named at its start, and all of them at its end.
bool is_zipped_checkpoint(std::string_view content) {
  const auto names = [](std::string_view part, std::string_view name) { return part.find(name) != part.npos; };
  const std::string_view head = content.substr(0, kHeadBytes);
  const std::string_view tail = content.substr(content.size() - std::min(content.size(), 64 * kHeadBytes));
  return head.starts_with("PK\x03\x04") && !names(head, ".npy") && (names(head, "data.pkl") || names(tail, "data.pkl"));
}

// Protobuf has no mark, but writers put the fields in order, and the first few tell these messages apart.
std::optional<FileKind> identify_protobuf(std::string_view head) {
  const auto after_number = [&](std::size_t at) {
    while (byte_at(head, at) >= 0x80) ++at;
    return at + 1;
  };
  const std::size_t second = after_number(1);
  const unsigned tag = byte_at(head, second);
  if (head.starts_with('\x0a') && tag == 0x0a && head.find("\x12\x0bPlaceholder") != std::string_view::npos) {
    return FileKind{"a TensorFlow graph", kForOtherModel};
  }
  if (head.starts_with('\x10') && (tag == 0x42 || tag == 0x4a)) return FileKind{"a tensor", kMisplaced};
  if (!head.starts_with('\x08')) return std::nullopt;
  if (tag == 0x08 || tag == 0x10) return FileKind{"a tensor", kMisplaced};
  // Where ONNX has the producer's name, these have another message.
  if (tag == 0x12 && byte_at(head, after_number(second + 1)) == 0x0a) {
    return FileKind{"a TensorFlow or Core ML model", kForOtherModel};
  }
  return tag == 0x12 || tag == 0x3a ? std::optional(kOnnxModel) : std::nullopt;
}

bool is_text(std::string_view head) {
  const auto is_control = [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; };
  return head.starts_with("\xff\xfe") || std::ranges::none_of(head, is_control);  // The first is UTF-16.
}

std::optional<FileKind> identify_text(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto mentions = [&](std::string_view tag) { return lower.find(tag) != std::string::npos; };
  if (lower.starts_with('<')) {
    if (std::ranges::any_of(std::array{"html"sv, "<head"sv, "<body"sv}, mentions)) {
      return FileKind{"an HTML page",
                      {"Download it again from the link to the raw file, not to the page that shows it"}};
    }
    if (mentions("<svg")) return FileKind{"an SVG drawing", kForPicture};
    if (lower.starts_with("<?xml")) return FileKind{"XML text", kMisplaced};
  }
  if (lower.starts_with('{') || lower.starts_with('[')) {
    return FileKind{"JSON text", {"If it was downloaded, it may hold the server's error", kReadableTensors}};
  }
  // A table has as many separators in its second line as in its first, or is one line of numbers.
  const std::string_view first = head.substr(0, head.find('\n'));
  const std::string_view rest = head.substr(std::min(head.size(), first.size() + 1));
  const std::string_view second = rest.substr(0, rest.find('\n'));
  const bool is_numbers = first.find_first_not_of("0123456789.eE+-,;\t\r ") == std::string_view::npos;
  const auto separates = [&](char separator) {
    const auto count = std::ranges::count(first, separator);
    return count > 0 && (is_numbers || count == std::ranges::count(second, separator));
  };
  if (std::ranges::any_of(",;\t"sv, separates)) return FileKind{"a table of text (CSV)", kForNumbers};
  return std::nullopt;
}

std::optional<FileKind> identify(std::string_view content) {
  const std::string_view head = content.substr(0, kHeadBytes);
  if (is_zipped_checkpoint(content)) return kCheckpoint;
  if (is_safetensors(head)) {
    return FileKind{"a safetensors file, which holds only weights",
                    {kForOtherModel.as_model, kArgumentOrder},
                    FileFormat::kSafetensors};
  }
  if (is_bmp(head)) return FileKind{"a BMP image", kMisplaced, FileFormat::kBmp};
  for (const MagicBytes& magic : kMagicBytes) {
    if (has_at(head, magic.offset, magic.bytes) && has_at(head, 8, magic.subtype)) return magic.kind;
  }
  if (head.starts_with('\x80') && byte_at(head, 1) >= 2 && byte_at(head, 1) <= 5) {
    return FileKind{"a Python pickle, such as a PyTorch checkpoint", kForCheckpoint};
  }
  return is_text(head) ? identify_text(head) : identify_protobuf(head);
}

}  // namespace

FileFormat format_of(std::string_view content) { return identify(content).value_or(FileKind{}).format; }

void refuse_foreign_file(std::string_view content, std::string_view wanted) {
  if (content.empty()) throw Error(ErrorCode::kInvalidFile, "the file is empty", "Download or export it again");
  const auto refuse = [&](const std::string& cause, const Remedies& remedies) {
    throw Error(ErrorCode::kInvalidFile, cause,
                std::string(wanted == kOnnxModel.what ? remedies.as_model : remedies.as_data));
  };
  const std::optional<FileKind> kind = identify(content);
  if (kind && kind->what != wanted) refuse(fmt::format("the file is {}, not {}", kind->what, wanted), kind->remedies);
  if (is_text(content.substr(0, kHeadBytes))) refuse(fmt::format("the file is not {} but text", wanted), kForNumbers);
}

}  // namespace tindra
