#include "tools/model_source.hpp"

#include "formats/onnx/reader.hpp"

namespace tindra {

Model ModelSource::read() const { return is_file_ ? read_onnx(path_) : read_onnx(bytes_, owner_); }

Session ModelSource::open(const SessionOptions& options) const {
  return is_file_ ? Session(path_, options) : Session::from_bytes(bytes_, options);
}

}  // namespace tindra
