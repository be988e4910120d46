#include "tools/model_folder.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <span>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "tools/words.hpp"

namespace tindra {
namespace {

namespace fs = std::filesystem;

using FilesByExtension = std::map<std::string, std::vector<fs::path>, std::less<>>;

// Hidden folders hold other tools' copies, and links to folders may lead in a circle, so neither is entered.
FilesByExtension files_under(const fs::path& folder) {
  constexpr int kMostEntries = 100'000;
  FilesByExtension files;
  std::error_code error;
  int count = 0;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    TINDRA_REQUIRE(++count <= kMostEntries, kInvalidArgument,
                   "the folder '{}' has over {} files, too many to search. Name the model's file", folder.string(),
                   kMostEntries);
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      files[lowered(entry->path().extension().string())].push_back(entry->path());
    }
  }
  TINDRA_REQUIRE(!error, kFileAccess, "cannot search the folder '{}': {}", folder.string(), error.message());
  for (auto& [extension, paths] : files) std::ranges::sort(paths);
  return files;
}

// A cache entry keeps a snapshot for each revision, with only the files that were fetched while it was the current one.
FilesByExtension files_of_model(const fs::path& folder) {
  std::string revision;
  std::error_code ignored;
  if (fs::is_regular_file(folder / "refs" / "main", ignored)) std::ifstream(folder / "refs" / "main") >> revision;
  const fs::path snapshot = folder / "snapshots" / fs::path(revision).filename();
  if (!revision.empty() && !revision.starts_with('.') && fs::is_directory(snapshot, ignored)) {
    FilesByExtension current = files_under(snapshot);
    if (current.contains(".onnx")) return current;
  }
  return files_under(folder);
}

[[noreturn]] void refuse_several_models(const fs::path& folder, std::span<const fs::path> models) {
  constexpr std::size_t kMostListed = 40;
  const std::span listed = models.first(std::min(models.size(), kMostListed));
  fail(ErrorCode::kInvalidArgument, "the folder '{}' holds {} models. Name one of {}: {}", folder.string(),
       models.size(), listed.size() < models.size() ? "them, such as" : "these",
       join(listed, "  ", [](const fs::path& model) { return shell_word(model.string()); }));
}

[[noreturn]] void refuse_folder_without_model(const fs::path& folder, const FilesByExtension& files) {
  const std::string cause = fmt::format("'{}' is a folder with no .onnx file in it", folder.string());
  for (const std::string_view extension : {".ort", ".safetensors", ".gguf", ".tflite", ".pt", ".pth", ".h5", ".bin"}) {
    const auto found = files.find(extension);
    if (found == files.end()) continue;
    throw Error(ErrorCode::kFileAccess,
                fmt::format("{}, only other formats such as '{}'", cause, found->second.front().filename().string()),
                std::string(extension == ".ort" ? kRemedyForOrtFile : kRemedyForOtherFormat));
  }
  throw Error(ErrorCode::kFileAccess, cause, "Check the path, or name the model's file");
}

}  // namespace

fs::path find_model_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  const FilesByExtension files = files_of_model(path);
  const auto found = files.contains(".onnx") ? files.find(".onnx") : files.find(".tindra");
  if (found == files.end()) refuse_folder_without_model(path, files);
  const std::vector<fs::path>& models = found->second;
  if (models.size() > 1) refuse_several_models(path, models);
  TINDRA_REQUIRE(fs::exists(models.front(), ignored), kFileAccess,
                 "'{}' is a link to a file that is missing. Download the model again", models.front().string());
  return models.front();
}

}  // namespace tindra
