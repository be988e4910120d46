#pragma once

#include <string_view>

namespace tindra {

// Throws kInvalidFile, saying what the file is and what to do, if it is empty or of a kind that people end up with in
// place of the one they wanted: a web page, a Git LFS pointer, a checkpoint, an archive. `wanted` is "an ONNX model".
void refuse_foreign_file(std::string_view content, std::string_view wanted);

}  // namespace tindra
