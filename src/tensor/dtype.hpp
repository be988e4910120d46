#pragma once

#include <cstdint>
#include <string_view>

#include "tindra/tensor.hpp"

namespace tindra {

enum class TypeKind : std::uint8_t { kUnknown, kFloat, kSigned, kUnsigned, kBool, kComplex, kString, kContainer };

TypeKind kind_of(DType type);
int bits_of(DType type);                    // As stored in an ONNX file: 4 for int4.
std::string_view onnx_name_of(DType type);  // As in "tensor(float)".

// Throws unless `code` is one of ONNX's element types.
DType dtype_from_onnx(std::int64_t code);

inline bool is_float(DType type) { return kind_of(type) == TypeKind::kFloat; }
inline bool is_integer(DType type) {
  return kind_of(type) == TypeKind::kSigned || kind_of(type) == TypeKind::kUnsigned;
}
inline bool is_container(DType type) { return kind_of(type) == TypeKind::kContainer; }

// Whether elements are plain bytes that memcpy may move. Strings and containers are not.
inline bool is_plain(DType type) { return type != DType::kString && type != DType::kUnknown && !is_container(type); }

}  // namespace tindra
