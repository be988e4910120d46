#include "graph/tensor_info.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {

TensorInfo TensorInfo::of(Tensor tensor) {
  TensorInfo info;
  info.type = tensor.type();
  info.shape = to_syms(tensor.shape());
  info.constant = std::move(tensor);
  return info;
}

std::optional<std::vector<Sym>> TensorInfo::elements() const {
  if (!symbolic.empty()) return symbolic;
  if (!constant || constant.size() > kMaxSymbolicElements) return std::nullopt;
  if (type == DType::kInt64) return to_syms(constant.values<std::int64_t>());
  if (!is_integer(type) && type != DType::kBool) return std::nullopt;
  const std::vector<std::int64_t> values = to_int64s(constant);
  if (type == DType::kUInt64 && std::ranges::any_of(values, [](std::int64_t v) { return v < 0; })) return std::nullopt;
  return to_syms(values);
}

std::string to_string(const TensorInfo& info) {
  return fmt::format("{} {}", name_of(info.type), info.shape ? to_string(*info.shape) : "of unknown rank");
}

}  // namespace tindra
