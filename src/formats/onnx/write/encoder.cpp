#include "formats/onnx/write/encoder.hpp"

#include <protozero/pbf_writer.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/stored_form.hpp"
#include "formats/onnx/wire.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// Smaller tensors stay inside the model, where other runtimes' shape inference expects shapes and axes to be.
constexpr std::size_t kSmallestWeight = 1024;

void emit_elements(const Tensor& tensor, ByteSink sink) {
  if (bits_of(tensor.type()) < 8) return sink(pack_elements(tensor));
  // In pieces, so that a mapped weight never has to be in memory whole.
  constexpr std::size_t kPiece = std::size_t{16} << 20U;
  for (std::span<const std::byte> rest = tensor.bytes(); !rest.empty();) {
    const std::span<const std::byte> piece = rest.first(std::min(kPiece, rest.size()));
    sink(as_message(piece));
    release_mapped_pages(piece);
    rest = rest.subspan(piece.size());
  }
}

void add_external_elements(Encoder& message, const Tensor& tensor, std::size_t size, ExternalWeights& external) {
  // Large weights start on a page, so that a runtime can map them.
  const std::size_t alignment = size >= (std::size_t{1} << 20U) ? 4096 : 64;
  external.content.append_zeros((alignment - external.content.size() % alignment) % alignment);
  message.add_entry(proto::tensor::kExternal, "location", external.location);
  message.add_entry(proto::tensor::kExternal, "offset", std::to_string(external.content.size()));
  message.add_entry(proto::tensor::kExternal, "length", std::to_string(size));
  message.add_integer(proto::tensor::kLocation, 1);
  external.content.append_elements(tensor);
}

Encoder wrapped(std::uint32_t field, const Encoder& inner) {
  Encoder outer;
  outer.add_message(field, inner);
  return outer;
}

}  // namespace

void Encoder::add_integer(std::uint32_t field, std::int64_t value) {
  protozero::pbf_writer(bytes_).add_int64(field, value);
}

void Encoder::add_float(std::uint32_t field, float value) { protozero::pbf_writer(bytes_).add_float(field, value); }

// Not protozero's, whose lengths have 32 bits and which cannot leave a gap for the content.
void Encoder::add_length(std::uint32_t field, std::size_t length) {
  constexpr auto kDelimited = static_cast<std::uint32_t>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&bytes_, (field << 3U) | kDelimited);
  protozero::add_varint_to_buffer(&bytes_, length);
}

void Encoder::add_text(std::uint32_t field, std::string_view text) {
  add_length(field, text.size());
  bytes_ += text;
}

void Encoder::add_text_if_any(std::uint32_t field, std::string_view text) {
  if (!text.empty()) add_text(field, text);
}

void Encoder::add_message(std::uint32_t field, const Encoder& message) {
  add_length(field, message.size());
  for (const Weight& weight : message.weights_) weights_.push_back({bytes_.size() + weight.position, weight.tensor});
  bytes_ += message.bytes_;
  weight_bytes_ += message.weight_bytes_;
}

void Encoder::add_entry(std::uint32_t field, std::string_view key, std::string_view value) {
  Encoder entry;
  entry.add_text(proto::entry::kKey, key);
  entry.add_text(proto::entry::kValue, value);
  add_message(field, entry);
}

void Encoder::add_elements(std::uint32_t field, const Tensor& tensor) {
  add_length(field, stored_size(tensor.type(), tensor.size()));
  append_elements(tensor);
}

void Encoder::append_elements(const Tensor& tensor) {
  const std::size_t size = stored_size(tensor.type(), tensor.size());
  if (size < kSmallestWeight) return emit_elements(tensor, [&](std::string_view bytes) { bytes_ += bytes; });
  weights_.push_back({bytes_.size(), tensor});
  weight_bytes_ += size;
}

void Encoder::emit(ByteSink sink) const {
  std::size_t done = 0;
  for (const Weight& weight : weights_) {
    sink(std::string_view(bytes_).substr(done, weight.position - done));
    emit_elements(weight.tensor, sink);
    done = weight.position;
  }
  sink(std::string_view(bytes_).substr(done));
}

void Encoder::require_parsable(std::string_view what) const {
  TINDRA_REQUIRE(size() <= kMaxProtobufBytes, kLimitExceeded,
                 "{} takes {}, and one protobuf message holds at most 2 GiB", what, format_bytes(size()));
}

std::string Encoder::to_bytes() const {
  std::string all;
  all.reserve(size());
  emit([&](std::string_view bytes) { all += bytes; });
  return all;
}

Encoder encode_tensor(const Tensor& tensor, std::string_view name, ExternalWeights* external) {
  TINDRA_REQUIRE(tensor && !is_container(tensor.type()), kUnsupported,
                 "'{}' is not a tensor, and cannot be stored as one", printable(name));
  Encoder message;
  for (const std::int64_t size : tensor.shape()) message.add_integer(proto::tensor::kDims, size);
  message.add_integer(proto::tensor::kType, static_cast<std::int64_t>(tensor.type()));
  message.add_text_if_any(proto::tensor::kName, name);
  if (tensor.type() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) message.add_text(proto::tensor::kStrings, text);
    return message;
  }
  const std::size_t size = stored_size(tensor.type(), tensor.size());
  if (external != nullptr && size >= kSmallestWeight) {
    add_external_elements(message, tensor, size, *external);
  } else {
    message.add_elements(proto::tensor::kRaw, tensor);
  }
  return message;
}

Encoder encode_type(const DeclaredType& type) {
  Encoder tensor;
  tensor.add_integer(proto::type::kElement, static_cast<std::int64_t>(type.element));
  if (type.has_shape) {
    Encoder shape;
    for (const DeclaredType::Axis& axis : type.shape) {
      Encoder dimension;
      if (axis.size >= 0) {
        dimension.add_integer(proto::type::kSize, axis.size);
      } else {
        dimension.add_text_if_any(proto::type::kSymbol, axis.name);
      }
      shape.add_message(proto::type::kDimension, dimension);
    }
    tensor.add_message(proto::type::kShape, shape);
  }
  Encoder message = wrapped(proto::type::kTensor, tensor);
  for (std::size_t i = type.containers.size(); i-- > 0;) {
    if (type.containers[i] == DType::kMap) {
      Encoder map;
      map.add_integer(proto::type::kKey, static_cast<std::int64_t>(type.key));
      map.add_message(proto::type::kValue, message);
      message = wrapped(proto::type::kMap, map);
      continue;
    }
    message = wrapped(type.containers[i] == DType::kSequence ? proto::type::kSequence : proto::type::kOptional,
                      wrapped(proto::type::kElement, message));
  }
  return message;
}

}  // namespace tindra
