#include "graph/model.hpp"

#include "base/error.hpp"
#include "tensor/dtype.hpp"

namespace tindra {

Port to_public(const GraphPort& port) {
  Port shown{port.name, port.type.outermost(), fmt::format("tensor({})", onnx_name_of(port.type.element)), {}};
  for (std::size_t i = port.type.containers.size(); i-- > 0;) {
    const DType container = port.type.containers[i];
    if (container == DType::kMap) shown.onnx_type = fmt::format("{},{}", onnx_name_of(port.type.key), shown.onnx_type);
    shown.onnx_type = fmt::format("{}({})", onnx_name_of(container), shown.onnx_type);
  }
  if (!port.type.has_shape) return shown;
  std::vector<Dimension>& shape = shown.shape.emplace();
  for (const DeclaredType::Axis& axis : port.type.shape) {
    shape.push_back({axis.size >= 0 ? std::optional(axis.size) : std::nullopt, axis.name});
  }
  return shown;
}

}  // namespace tindra
