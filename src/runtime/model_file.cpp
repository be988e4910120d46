#include "runtime/model_file.hpp"

namespace tindra {

Model read_model(const std::filesystem::path& path, const ReadOptions& options) { return read_onnx(path, options); }

Model read_model(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const ReadOptions& options) {
  return read_onnx(bytes, std::move(owner), options);
}

}  // namespace tindra
