#include "formats/onnx/tensor_proto.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/read/tensor_reader.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/write/encoder.hpp"
#include "ops/control/pieces.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"

namespace tindra {
namespace {

Tensor read_container(Message message, DType type, TensorReader& tensors, int depth);

// A MapProto holds its values as a sequence of scalars.
Tensor read_map(Message message, TensorReader& tensors, int depth) {
  DType key_type = DType::kUnknown;
  Ints numbers;
  Strings texts;
  std::vector<Tensor> values;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case proto::map::kName: fields.text(); break;
      case proto::map::kKeyType: key_type = dtype_from_onnx(fields.integer()); break;
      case proto::map::kKeys: fields.each<std::int64_t>([&](std::int64_t key) { numbers.push_back(key); }); break;
      case proto::map::kStringKeys: texts.emplace_back(fields.text()); break;
      case proto::map::kValues: {
        const Tensor sequence = read_container(fields.text(), DType::kSequence, tensors, depth + 1);
        for (const Tensor& value : items_of(sequence)) {
          TINDRA_REQUIRE(value.size() == 1 && !is_container(value.type()), kUnsupported,
                         "each value of a map must be one number or string");
          values.push_back(value.reshaped({1}));
        }
        break;
      }
      default: throw protozero::invalid_tag_exception();
    }
  }
  TINDRA_REQUIRE(key_type == DType::kString || is_integer(key_type), kInvalidFile, "a map's keys have the type {}",
                 name_of(key_type));
  return Tensor::map(key_type == DType::kString ? Tensor::of({std::ssize(texts)}, texts)
                                                : convert(Tensor::of({std::ssize(numbers)}, numbers), key_type),
                     values.empty() ? Tensor(DType::kFloat32, {0}) : concatenate_pieces(values, 0));
}

Tensor read_container(Message message, DType type, TensorReader& tensors, int depth) {
  namespace field = proto::container;
  TINDRA_REQUIRE(depth < kMaxNesting, kLimitExceeded, "containers are nested deeper than the limit of {}", kMaxNesting);
  if (type == DType::kMap) return read_map(message, tensors, depth);
  std::vector<Tensor> items;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case field::kTensor: items.push_back(tensors.read(fields.text())); break;
      case field::kSparse: items.push_back(tensors.read_sparse(fields.text())); break;
      case field::kSequence:
        items.push_back(read_container(fields.text(), DType::kSequence, tensors, depth + 1));
        break;
      case field::kOptional:
        items.push_back(read_container(fields.text(), DType::kOptional, tensors, depth + 1));
        break;
      case field::kMap: items.push_back(read_container(fields.text(), DType::kMap, tensors, depth + 1)); break;
      case field::kName: fields.text(); break;
      case field::kKind: fields.integer(); break;
      default: throw protozero::invalid_tag_exception();  // It is some other message.
    }
  }
  TINDRA_REQUIRE(type == DType::kSequence || items.size() <= 1, kInvalidFile, "an optional holds {} values",
                 items.size());
  Tensor container(type, {std::ssize(items)});
  std::ranges::move(items, container.mutable_data<Tensor>());
  return container;
}

NamedTensor read_as(Message message, DType type, const std::filesystem::path& path) {
  Findings findings;
  TensorReader tensors({.path = path}, findings);
  try {
    if (!is_container(type)) return {std::string(text_field(message, proto::tensor::kName)), tensors.read(message)};
    return {std::string(text_field(message, proto::container::kName)), read_container(message, type, tensors, 0)};
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidFile, "the file is truncated or damaged, or is not an ONNX {}",
         is_container(type) ? name_of(type) : "tensor");
  }
}

NamedTensor read_value_proto(Message message, DType expected, const std::filesystem::path& path) {
  try {
    return read_as(message, expected, path);
  } catch (const Error& as_expected) {
    refuse_foreign_file(message, "a tensor");
    if (expected != DType::kUnknown) throw;
    try {
      NamedTensor sequence = read_as(message, DType::kSequence, path);
      if (sequence.tensor.size() != 0) return sequence;  // The start of a truncated tensor would pass for an empty one.
    } catch (const Error&) {
      throw Error(as_expected);
    }
    throw;
  }
}

Encoder encode_value(const Tensor& value, std::string_view name);

Encoder encode_map(const MapEntries& map, std::string_view name) {
  Encoder message;
  message.add_text_if_any(proto::map::kName, name);
  message.add_integer(proto::map::kKeyType, static_cast<std::int64_t>(map.keys.type()));
  if (map.keys.type() == DType::kString) {
    for (const std::string& key : map.keys.values<std::string>()) message.add_text(proto::map::kStringKeys, key);
  } else {
    for (const std::int64_t key : to_int64s(map.keys)) message.add_integer(proto::map::kKeys, key);
  }
  Tensor scalars(DType::kSequence, map.values.shape());
  for (std::int64_t i = 0; i < scalars.size(); ++i) scalars.mutable_data<Tensor>()[i] = map.values.part(i, {});
  message.add_message(proto::map::kValues, encode_value(scalars, {}));
  return message;
}

Encoder encode_value(const Tensor& value, std::string_view name) {
  namespace field = proto::container;
  if (!is_container(value.type())) return encode_tensor(value, name);
  if (value.type() == DType::kMap) return encode_map(entries_of(value), name);
  const auto field_of = [](const Tensor& item) {
    if (!is_container(item.type())) return field::kTensor;
    if (item.type() == DType::kMap) return field::kMap;
    return item.type() == DType::kSequence ? field::kSequence : field::kOptional;
  };
  Encoder message;
  message.add_text_if_any(field::kName, name);
  const std::span<const Tensor> items = value.values<Tensor>();
  if (!items.empty() || value.type() == DType::kSequence) {
    message.add_integer(field::kKind, (items.empty() ? field::kTensor : field_of(items[0])) - field::kKindOffset);
  }
  for (const Tensor& item : items) message.add_message(field_of(item), encode_value(item, {}));
  return message;
}

}  // namespace

NamedTensor read_tensor_proto(const std::filesystem::path& path, DType expected) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return with_context([&] { return fmt::format("'{}'", path.string()); },
                      [&] { return read_value_proto(as_message(file->bytes()), expected, path); });
}

NamedTensor parse_tensor_proto(std::span<const std::byte> bytes, DType expected) {
  return read_value_proto(as_message(bytes), expected, {});
}

void write_tensor_proto(const std::filesystem::path& path, const Tensor& tensor, std::string_view name) {
  const Encoder message = encode_value(tensor, name);
  message.require_parsable("the tensor");
  AtomicFile file(path);
  message.emit([&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

std::string serialize_tensor_proto(const Tensor& tensor, std::string_view name) {
  const Encoder message = encode_value(tensor, name);
  message.require_parsable("the tensor");
  return message.to_bytes();
}

}  // namespace tindra
