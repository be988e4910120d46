#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "tindra/tensor.hpp"

// ONNX's .pb files, which hold one TensorProto, SequenceProto or OptionalProto.

namespace tindra {

struct NamedTensor {
  std::string name;  // Empty if the file gives none.
  Tensor tensor;
};

// The file does not say which of the four messages it holds. `expected` is a container or any element type;
// with kUnknown it is taken for a tensor or, failing that, a sequence that is not empty.
// The result owns its memory.
NamedTensor read_tensor_proto(const std::filesystem::path& path, DType expected = DType::kUnknown);
NamedTensor parse_tensor_proto(std::span<const std::byte> bytes, DType expected = DType::kUnknown);

void write_tensor_proto(const std::filesystem::path& path, const Tensor& tensor, std::string_view name = {});
std::string serialize_tensor_proto(const Tensor& tensor, std::string_view name = {});

}  // namespace tindra
