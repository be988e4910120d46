#include "formats/onnx/read/type_reader.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/schema.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

DeclaredType::Axis read_axis(Message dimension) {
  DeclaredType::Axis axis;
  for (Fields fields(dimension); fields.next();) {
    switch (fields.number()) {
      // Some exporters write a negative size for a dynamic axis.
      case proto::type::kSize: axis = {std::max<std::int64_t>(fields.integer(), -1), {}}; break;
      case proto::type::kSymbol: axis = {-1, std::string(fields.text())}; break;
      default: fields.skip();
    }
  }
  return axis;
}

void read_tensor_type(Message message, DeclaredType& type) {
  for (Fields fields(message); fields.next();) {
    if (fields.number() == proto::type::kElement) {
      const std::int64_t code = fields.integer();
      type.element = code == 0 ? DType::kUnknown : dtype_from_onnx(code);
    } else if (fields.number() == proto::type::kShape) {
      type.has_shape = true;
      for (Fields axes(fields.text()); axes.next(proto::type::kDimension);) {
        TINDRA_REQUIRE(type.shape.size() < kMaxRank, kLimitExceeded, "a declared rank is above the limit of {}",
                       kMaxRank);
        type.shape.push_back(read_axis(axes.text()));
      }
    } else {
      fields.skip();
    }
  }
}

// False, with the type left as it was, if the values are no tensors.
bool read_map_type(Message message, DeclaredType& type) {
  Fields value(text_field(message, proto::type::kValue));
  if (!value.next(proto::type::kTensor)) return false;
  read_tensor_type(value.text(), type);
  type.containers.push_back(DType::kMap);
  for (Fields fields(message); fields.next(proto::type::kKey);) type.key = dtype_from_onnx(fields.integer());
  TINDRA_REQUIRE(is_integer(type.key) || type.key == DType::kString, kInvalidModel,
                 "a map's keys must be integers or strings, not {}", name_of(type.key));
  return true;
}

}  // namespace

ParsedType read_type(Message type_proto) {
  ParsedType parsed;
  for (Fields fields(type_proto); fields.next();) {
    switch (fields.number()) {
      case proto::type::kTensor: read_tensor_type(fields.text(), parsed.type); break;
      case proto::type::kSequence:
      case proto::type::kOptional:
        TINDRA_REQUIRE(parsed.type.containers.size() < kMaxNesting, kLimitExceeded,
                       "a type is nested deeper than the limit of {}", kMaxNesting);
        parsed.type.containers.push_back(fields.number() == proto::type::kSequence ? DType::kSequence
                                                                                   : DType::kOptional);
        fields = Fields(text_field(fields.text(), proto::type::kElement));
        break;
      case proto::type::kMap: parsed.is_exotic = !read_map_type(fields.text(), parsed.type); return parsed;
      case proto::type::kSparse:
      case proto::type::kOpaque: parsed.is_exotic = true; [[fallthrough]];
      default: fields.skip();
    }
  }
  return parsed;
}

std::vector<std::string_view> read_denotations(Message type_proto) {
  std::vector<std::string_view> denotations;
  const Message shape = text_field(text_field(type_proto, proto::type::kTensor), proto::type::kShape);
  for (Fields axes(shape); axes.next(proto::type::kDimension);)
    denotations.push_back(text_field(axes.text(), proto::type::kDenotation));
  return denotations;
}

}  // namespace tindra
