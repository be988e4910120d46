#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tindra/tensor.hpp"

// Elements as ONNX's raw_data holds them: little-endian, with the types narrower than a byte packed, low bits first.

namespace tindra {

std::size_t stored_size(DType type, std::int64_t count);

// Not so for packed types, nor for bool: a file may hold any byte there, and C++ allows only 0 and 1.
bool is_stored_as_in_memory(DType type);

// `raw` must have the tensor's stored_size().
void unpack_elements(std::string_view raw, Tensor& tensor);

// For a type narrower than a byte.
std::string pack_elements(const Tensor& tensor);

}  // namespace tindra
