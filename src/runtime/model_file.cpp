#include "runtime/model_file.hpp"

namespace tindra {

Model read_model(const std::filesystem::path& path, const ReadOptions& options) { return read_onnx(path, options); }

}  // namespace tindra
