#pragma once

#include <filesystem>

namespace tindra {

// The model file that a user means by `path`: the path itself, unless it is a folder. That must hold one ONNX file at
// any depth, or else one .tindra file. Of an entry in Hugging Face's cache, the current snapshot is searched.
// Links are kept as they are, since external data lies beside the link and not beside its target.
std::filesystem::path find_model_file(const std::filesystem::path& path);

}  // namespace tindra
