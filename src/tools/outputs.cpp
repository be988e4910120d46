#include "tools/outputs.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/error.hpp"
#include "base/files.hpp"
#include "formats/image/image.hpp"
#include "formats/onnx/read/external_locations.hpp"
#include "formats/onnx/read/outline.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/tensor_files/npy.hpp"
#include "formats/tensor_files/tensor_files.hpp"
#include "runtime/compiled/container.hpp"
#include "tools/words.hpp"

namespace tindra {
namespace {

namespace fs = std::filesystem;

enum class Content : std::uint8_t { kOnnx, kCompiled, kTensors, kPicture, kPage, kTrace, kResult, kText, kOther };

std::string_view noun_for(Content content) {
  constexpr std::array<std::string_view, 9> kNouns = {"an ONNX model",      "a compiled model", "tensors",
                                                      "a picture",          "a web page",       "a trace",
                                                      "a command's result", "other text",       "other data"};
  return kNouns.at(static_cast<std::size_t>(content));
}

bool is_npz(std::string_view bytes) {
  constexpr std::size_t kFirstNameOffset = 30;
  return bytes.starts_with("PK\x05\x06") ||
         (bytes.starts_with("PK\x03\x04") && bytes.substr(0, 1024).find(".npy", kFirstNameOffset) != bytes.npos);
}

// By the first two fields of what inspect, check, verify and bench write.
bool is_saved_result(std::string_view json) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kFirstFields = {
      {{"model", "producer"}, {"model", "passed"}, {"passed", "verdict"}, {"machine", "versions"}}};
  return std::ranges::any_of(kFirstFields, [&](const auto& fields) {
    return json.starts_with(fmt::format("{{\n  \"{}\": ", fields.first)) &&
           json.find(fmt::format(",\n  \"{}\": ", fields.second)) != json.npos;
  });
}

Content content_of_text(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  if (text.starts_with("//") || text.starts_with("/*")) return Content::kOther;  // Settings, in JSON with comments.
  const std::string start = lowered(text);
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) return Content::kPage;
  if (!start.starts_with('{') && !start.starts_with('[')) return Content::kText;
  if (text.find("\"traceEvents\"") != text.npos) return Content::kTrace;
  return is_saved_result(text) ? Content::kResult : Content::kOther;
}

Content content_of(const fs::path& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  const std::string_view bytes = as_message(file->bytes());
  const std::string_view head = bytes.substr(0, 1024);
  const auto is_control = [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; };
  if (compiled::is_compiled(file->bytes())) return Content::kCompiled;
  if (bytes.starts_with(kNpyMagic) || is_npz(bytes)) return Content::kTensors;
  if (is_image(file->bytes())) return Content::kPicture;
  if (std::ranges::none_of(head, is_control)) return content_of_text(head);
  const Outline::Kind kind = outline_of(bytes).kind;
  if (kind == Outline::Kind::kOther) return Content::kOther;
  return kind == Outline::Kind::kModel ? Content::kOnnx : Content::kTensors;
}

// Writing to a device or a pipe replaces nothing, and an empty file has nothing to lose.
bool holds_anything(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) != 0;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

// Those in the folder itself whose names start with `prefix`.
std::vector<fs::path> entries_starting(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (lowered(entry->path().filename().string()).starts_with(prefix)) found.push_back(entry->path());
  }
  return found;
}

std::vector<fs::path> data_set_files(const fs::path& folder, std::initializer_list<std::string_view> prefixes) {
  std::vector<fs::path> files;
  for (const std::string_view prefix : prefixes) {
    for (fs::path& path : entries_starting(folder, prefix)) {
      if (lowered(path.extension().string()) == ".pb") files.push_back(std::move(path));
    }
  }
  return files;
}

// Where a model's external data may lie: beside it or, if it is a link, beside its target.
std::vector<fs::path> external_files_of(const fs::path& model) {
  std::vector<fs::path> files;
  try {
    if (!holds_anything(model) || content_of(model) != Content::kOnnx) return files;
    std::error_code ignored;
    for (const std::string& location : external_data_locations(model)) {
      files.push_back(model.parent_path() / location);
      files.push_back(fs::canonical(model, ignored).parent_path() / location);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): opening the model says better what is wrong with it.
  }
  return files;
}

[[noreturn]] void refuse_output(const fs::path& path, std::string_view reason, const std::string& remedy) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format("will not replace '{}': {}", path.string(), reason), remedy);
}

class OutputGuard {
 public:
  explicit OutputGuard(const Sources& sources) : sources_(sources) {}

  void check(const Output& output) {
    const fs::path& path = output.path;
    switch (output.kind) {
      case OutputKind::kOnnx: return check_file(path, Content::kOnnx, {".onnx"});
      case OutputKind::kExport: return check_export(path);
      case OutputKind::kCompiled: return check_file(path, Content::kCompiled, {".tindra"});
      case OutputKind::kTensors: return check_tensors(path);
      case OutputKind::kPicture: return check_file(path, Content::kPicture, {".png", ".jpg", ".jpeg"});
      case OutputKind::kPage: return check_file(path, Content::kPage, {".html", ".htm"});
      case OutputKind::kTrace: return check_file(path, Content::kTrace, {".json"});
      case OutputKind::kResult: return check_file(path, Content::kResult, {".json"});
      case OutputKind::kTestCase: return check_test_case(path);
    }
  }

 private:
  void check_file(const fs::path& path, Content wanted, std::initializer_list<std::string_view> extensions) {
    std::error_code ignored;
    TINDRA_REQUIRE(!fs::is_directory(path, ignored), kInvalidArgument,
                   "cannot write '{}': it is a folder. Name the file to write, such as {}", path.string(),
                   shell_word((path / "out").string().append(*extensions.begin())));
    if (fs::is_other(path, ignored)) return;  // Opening and closing a pipe would end its reader.
    const fs::path place = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    TINDRA_REQUIRE(place.empty() || std::ranges::count(claimed_, place) == 0, kInvalidArgument,
                   "two outputs would be written to '{}'", path.string());
    claimed_.push_back(place);
    if (holds_anything(path)) require_replaceable(path, wanted, extensions);
    const AtomicFile trial(path);
  }

  void require_replaceable(const fs::path& path, Content wanted,
                           std::initializer_list<std::string_view> extensions) const {
    const auto is_model = [](Content content) { return content == Content::kOnnx || content == Content::kCompiled; };
    const auto is_this_file = [&](const fs::path& source) { return is_same_file(source, path); };
    const Content found = content_of(path);
    if (is_model(wanted) && is_model(found) && std::ranges::any_of(sources_.files, is_this_file)) return;
    require_unread(path);
    // Plain text under such a name only keeps the place, as a Git LFS pointer does.
    if (found == wanted ||
        (found == Content::kText && std::ranges::count(extensions, lowered(path.extension().string())) != 0))
      return;
    refuse_output(path, fmt::format("it holds {}, and the output is {}", noun_for(found), noun_for(wanted)),
                  "Check the order of the arguments, or remove the file first");
  }

  void require_unread(const fs::path& path) const {
    const auto refuse_any = [&](const std::vector<fs::path>& files, std::string_view reason) {
      if (std::ranges::any_of(files, [&](const fs::path& file) { return is_same_file(file, path); }))
        refuse_output(path, reason, "Write to another path");
    };
    constexpr std::string_view kIsInput = "it is one of the files to be read";
    refuse_any(sources_.files, kIsInput);
    for (const fs::path& source : sources_.files) {
      refuse_any(external_files_of(source), fmt::format("it holds the weights of '{}'", source.string()));
      refuse_any(data_set_files(source, {"input_", "output_"}), kIsInput);
      for (const fs::path& set : entries_starting(source, "test_data_set_"))
        refuse_any(data_set_files(set, {"input_", "output_"}), kIsInput);
    }
    // Both names and paths may contain '=', so every reading of NAME=FILE counts.
    for (const std::string& input : sources_.inputs) {
      for (std::size_t start = 0; start < input.size(); start = std::min(input.find('=', start), input.size()) + 1) {
        refuse_any({input.substr(start)}, kIsInput);
        refuse_any(data_set_files(input.substr(start), {"input_"}), kIsInput);
      }
    }
  }

  void check_export(const fs::path& path) {
    check_file(path, Content::kOnnx, {".onnx"});
    const fs::path data = path.string() + ".data";
    const auto is_data = [&](const fs::path& file) { return is_same_file(file, data); };
    if (!holds_anything(data) || std::ranges::any_of(external_files_of(path), is_data)) return;
    refuse_output(data, "the export may write its weights there, and it may hold those of another model",
                  "Export under another name, or remove the file first");
  }

  void check_tensors(const fs::path& path) {
    const std::optional<TensorFormat> format = tensor_format_by_name(path);
    if (format != TensorFormat::kFolder) return check_file(path, Content::kTensors, {".npy", ".npz", ".pb"});
    for (const fs::path& file : data_set_files(path, {"output_"})) check_file(file, Content::kTensors, {".pb"});
  }

  void check_test_case(const fs::path& folder) const {
    std::error_code ignored;
    TINDRA_REQUIRE(fs::is_directory(folder, ignored) || !fs::exists(folder, ignored), kInvalidArgument,
                   "cannot save a test case in '{}': it is not a folder", folder.string());
    const fs::path model = folder / "model.onnx";
    const bool is_earlier_case =
        holds_anything(model) &&
        outline_of(as_message(MappedFile::open(model)->bytes())).description == kSavedCaseDescription;
    std::vector<fs::path> files = data_set_files(folder / "test_data_set_0", {"input_", "output_"});
    files.insert(files.begin(), model);
    for (const fs::path& file : files) {
      if (!holds_anything(file)) continue;
      require_unread(file);
      if (!is_earlier_case) refuse_output(file, "it is no part of an earlier saved case", "Name another folder");
    }
  }

  const Sources& sources_;
  std::vector<fs::path> claimed_;
};

}  // namespace

void require_safe_outputs(std::span<const Output> outputs, const Sources& sources) {
  FileWatch own_watch;  // What is looked at here goes into no result.
  OutputGuard guard(sources);
  for (const Output& output : outputs) {
    if (!output.path.empty()) guard.check(output);
  }
}

}  // namespace tindra
