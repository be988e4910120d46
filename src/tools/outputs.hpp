#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What keeps a slip in a command line or a call from costing a file. Every output is checked here before the work.

namespace tindra {

enum class OutputKind : std::uint8_t {
  kOnnx,
  kExport,  // ONNX from PyTorch's exporter, which overwrites PATH.data too.
  kCompiled,
  kTensors,  // A file or a folder.
  kPicture,
  kPage,
  kTrace,
  kResult,    // What --json prints.
  kTestCase,  // A folder.
};

struct Output {
  OutputKind kind;
  std::filesystem::path path;  // Empty if it is not wanted.
};

// What the work reads.
struct Sources {
  std::vector<std::filesystem::path> files;  // Models, whose external data is meant too, and any other file or folder.
  std::vector<std::string> inputs;           // As InputOptions::files has them.
};

// The description of a saved test case's model, by which a later case knows that it may replace it.
inline constexpr std::string_view kSavedCaseDescription = "A step that diverged, saved by tindra verify.";

// Throws unless each output can be written, and would replace nothing but an earlier output of its kind that is none of
// the sources, under whatever name. Only a model may take the place of the model that it is made from.
void require_safe_outputs(std::span<const Output> outputs, const Sources& sources);

}  // namespace tindra
