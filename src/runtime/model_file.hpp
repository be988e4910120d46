#pragma once

#include <filesystem>

#include "formats/onnx/reader.hpp"

namespace tindra {

// The graph in a model file of any format that Tindra opens. The tools read models through this alone.
Model read_model(const std::filesystem::path& path, const ReadOptions& options = {});

// The same for a file's bytes, which large weights borrow while holding on to `owner`.
Model read_model(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const ReadOptions& options = {});

}  // namespace tindra
