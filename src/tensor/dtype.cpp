#include "tensor/dtype.hpp"

#include <array>

#include "base/error.hpp"

namespace tindra {
namespace {

struct TypeFacts {
  std::string_view name;
  std::string_view onnx_name;
  TypeKind kind;
  int bits;
};

constexpr int kTensorBits = 8 * sizeof(Tensor);

// Indexed by ONNX's code.
constexpr std::array<TypeFacts, 27> kElementTypes = {{
    {"unknown", "undefined", TypeKind::kUnknown, 0},
    {"float32", "float", TypeKind::kFloat, 32},
    {"uint8", "uint8", TypeKind::kUnsigned, 8},
    {"int8", "int8", TypeKind::kSigned, 8},
    {"uint16", "uint16", TypeKind::kUnsigned, 16},
    {"int16", "int16", TypeKind::kSigned, 16},
    {"int32", "int32", TypeKind::kSigned, 32},
    {"int64", "int64", TypeKind::kSigned, 64},
    {"string", "string", TypeKind::kString, 8 * sizeof(std::string)},
    {"bool", "bool", TypeKind::kBool, 8},
    {"float16", "float16", TypeKind::kFloat, 16},
    {"float64", "double", TypeKind::kFloat, 64},
    {"uint32", "uint32", TypeKind::kUnsigned, 32},
    {"uint64", "uint64", TypeKind::kUnsigned, 64},
    {"complex64", "complex64", TypeKind::kComplex, 64},
    {"complex128", "complex128", TypeKind::kComplex, 128},
    {"bfloat16", "bfloat16", TypeKind::kFloat, 16},
    {"float8e4m3fn", "float8e4m3fn", TypeKind::kFloat, 8},
    {"float8e4m3fnuz", "float8e4m3fnuz", TypeKind::kFloat, 8},
    {"float8e5m2", "float8e5m2", TypeKind::kFloat, 8},
    {"float8e5m2fnuz", "float8e5m2fnuz", TypeKind::kFloat, 8},
    {"uint4", "uint4", TypeKind::kUnsigned, 4},
    {"int4", "int4", TypeKind::kSigned, 4},
    {"float4e2m1", "float4e2m1", TypeKind::kFloat, 4},
    {"float8e8m0", "float8e8m0", TypeKind::kFloat, 8},
    {"uint2", "uint2", TypeKind::kUnsigned, 2},
    {"int2", "int2", TypeKind::kSigned, 2},
}};
constexpr TypeFacts kMapFacts = {"map", "map", TypeKind::kContainer, kTensorBits};
constexpr TypeFacts kSequenceFacts = {"sequence", "seq", TypeKind::kContainer, kTensorBits};
constexpr TypeFacts kOptionalFacts = {"optional", "optional", TypeKind::kContainer, kTensorBits};

const TypeFacts& facts_of(DType type) {
  const auto code = static_cast<std::size_t>(type);
  if (code < kElementTypes.size()) return kElementTypes[code];
  if (type == DType::kMap) return kMapFacts;
  if (type == DType::kSequence) return kSequenceFacts;
  return type == DType::kOptional ? kOptionalFacts : kElementTypes[0];
}

}  // namespace

std::string_view name_of(DType type) { return facts_of(type).name; }
std::string_view onnx_name_of(DType type) { return facts_of(type).onnx_name; }
TypeKind kind_of(DType type) { return facts_of(type).kind; }
int bits_of(DType type) { return facts_of(type).bits; }
std::size_t size_of(DType type) { return (static_cast<std::size_t>(facts_of(type).bits) + 7) / 8; }

DType dtype_from_onnx(std::int64_t code) {
  TINDRA_REQUIRE(code > 0, kInvalidModel, "{} is not an element type", code);
  TINDRA_REQUIRE(code < std::ssize(kElementTypes), kUnsupported, "element type {} is not supported", code);
  return static_cast<DType>(code);
}

}  // namespace tindra
