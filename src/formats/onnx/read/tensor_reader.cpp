#include "formats/onnx/read/tensor_reader.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "base/checked.hpp"
#include "base/text.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/stored_form.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

// Below a page, a copy is cheaper than keeping the source alive, and is aligned.
constexpr std::size_t kSmallestBorrowed = 4096;

void append_dims(Fields& fields, Shape& shape) {
  fields.each<std::int64_t>([&](std::int64_t size) {
    TINDRA_REQUIRE(shape.size() < kMaxRank, kLimitExceeded, "a tensor's rank is above the limit of {}", kMaxRank);
    shape.push_back(size);
  });
}

// The field that holds this type's elements when they are not raw bytes.
std::uint32_t typed_field_of(DType type) {
  switch (type) {
    case DType::kFloat32:
    case DType::kComplex64: return proto::tensor::kFloats;
    case DType::kFloat64:
    case DType::kComplex128: return proto::tensor::kDoubles;
    case DType::kInt64: return proto::tensor::kInt64s;
    case DType::kUInt32:
    case DType::kUInt64: return proto::tensor::kUInt64s;
    case DType::kString: return proto::tensor::kStrings;
    default: return proto::tensor::kInt32s;
  }
}

// The field's values as raw_data would hold them: the low `width` bytes of each.
template <class T>
std::string gather_as_raw(Message message, std::uint32_t field, std::size_t width) {
  std::string raw;
  for (Fields fields(message); fields.next(field);) {
    fields.each<T>([&](T value) { raw.append(reinterpret_cast<const char*>(&value), width); });
  }
  return raw;
}

std::string gather_as_raw(Message message, DType type) {
  const std::uint32_t field = typed_field_of(type);
  if (field == proto::tensor::kFloats) return gather_as_raw<float>(message, field, sizeof(float));
  if (field == proto::tensor::kDoubles) return gather_as_raw<double>(message, field, sizeof(double));
  return gather_as_raw<std::int64_t>(message, field, size_of(type));
}

Tensor read_strings(Message message, Shape shape) {
  std::int64_t count = 0;
  for (Fields fields(message); fields.next(proto::tensor::kStrings); ++count) fields.skip();
  TINDRA_REQUIRE(count == element_count(shape), kInvalidModel, "a string tensor of shape {} has {} elements",
                 to_string(shape), count);
  Tensor tensor(DType::kString, std::move(shape));
  auto* out = tensor.mutable_data<std::string>();
  for (Fields fields(message); fields.next(proto::tensor::kStrings);) *out++ = fields.text();
  return tensor;
}

Tensor copy_from_raw(DType type, Shape shape, std::string_view raw) {
  const std::size_t needed = stored_size(type, element_count(shape));
  TINDRA_REQUIRE(raw.size() == needed, kInvalidModel, "a {} tensor of shape {} needs {} bytes of data, but has {}",
                 name_of(type), to_string(shape), needed, raw.size());
  Tensor tensor(type, std::move(shape));
  unpack_elements(raw, tensor);
  return tensor;
}

std::size_t parse_byte_count(std::string_view key, std::string_view text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  TINDRA_REQUIRE(error == std::errc() && end == text.data() + text.size(), kInvalidModel,
                 "the {} of its external data, '{}', is not a number of bytes", key, printable(text));
  return number;
}

// Where the i-th value of a sparse tensor goes. `indices` holds flat positions, or one row of coordinates per value.
std::int64_t sparse_position(const Tensor& indices, std::int64_t i, const Tensor& dense) {
  const auto checked = [&](std::int64_t index, std::int64_t size) {
    TINDRA_REQUIRE(index >= 0 && index < size, kInvalidModel, "a sparse tensor of shape {} has the index {}",
                   to_string(dense.shape()), index);
    return index;
  };
  const auto* index = indices.data<std::int64_t>();
  if (indices.rank() == 1) return checked(index[i], dense.size());
  index += i * dense.rank();
  std::int64_t position = 0;
  for (const std::int64_t size : dense.shape()) position = position * size + checked(*index++, size);
  return position;
}

}  // namespace

struct TensorReader::Header {
  DType type = DType::kUnknown;
  Shape shape;
};

void TensorReader::charge(std::size_t bytes, std::string_view what) {
  TINDRA_REQUIRE(bytes <= kMaxExpansionBytes - expansion_bytes_, kLimitExceeded,
                 "{} expand to more than the limit of {}", what, format_bytes(kMaxExpansionBytes));
  expansion_bytes_ += bytes;
}

Tensor TensorReader::read(Message message) {
  namespace field = proto::tensor;
  Header header;
  std::int64_t type_code = 0;
  bool is_external = false;
  std::uint32_t filled = 0;  // One bit for each field that holds data.
  std::string_view raw;
  std::string_view packed;  // The last occurrence of a typed field.
  int occurrences = 0;
  for (Fields fields(message); fields.next();) {
    const std::uint32_t number = fields.number();
    switch (number) {
      case field::kDims: append_dims(fields, header.shape); break;
      case field::kType: type_code = fields.integer(); break;
      case field::kLocation: is_external = fields.integer() == 1; break;
      case field::kSegment: fail(ErrorCode::kUnsupported, "tensors stored in segments are not supported");
      case field::kRaw: raw = fields.text(); break;
      case field::kFloats:
      case field::kDoubles:
      case field::kInt32s:
      case field::kInt64s:
      case field::kUInt64s:
      case field::kStrings:
        filled |= 1U << number;
        occurrences = std::min(occurrences + 1, 2);
        if (fields.is_delimited()) {
          packed = fields.text();
          break;
        }
        [[fallthrough]];
      default: fields.skip();
    }
  }
  if (!raw.empty()) filled |= 1U << field::kRaw;
  TINDRA_REQUIRE(type_code != 0, kInvalidModel, "a tensor has no element type");
  header.type = dtype_from_onnx(type_code);
  const bool is_text = header.type == DType::kString;
  TINDRA_REQUIRE(!is_text || (!is_external && raw.empty()), kInvalidModel, "strings cannot be stored as raw bytes");
  if (is_external) {
    if (filled != 0) findings_.tolerate("a tensor has both external data and data of its own");
    return read_external(std::move(header), message);
  }
  if (std::popcount(filled) > 1) findings_.tolerate("a tensor has data in more than one field");
  if (!raw.empty() || (filled == 0 && !is_text)) return from_raw(std::move(header), raw, source_.file.get());

  const std::uint32_t typed = typed_field_of(header.type);
  TINDRA_REQUIRE(filled == 0 || (filled & (1U << typed)) != 0, kInvalidModel,
                 "a {} tensor has its data in the field of another type", name_of(header.type));
  if (is_text) return read_strings(message, std::move(header.shape));
  // Packed floats are byte for byte what raw data would be. Older exporters store all weights so.
  if ((typed == field::kFloats || typed == field::kDoubles) && occurrences == 1 && !packed.empty()) {
    return from_raw(std::move(header), packed, source_.file.get());
  }
  return copy_from_raw(header.type, std::move(header.shape), gather_as_raw(message, header.type));
}

void TensorReader::require_replaceable(Message message, bool is_sparse, const Tensor& given) {
  Header header;
  const std::uint32_t dims = is_sparse ? std::uint32_t{proto::sparse::kDims} : std::uint32_t{proto::tensor::kDims};
  for (Fields fields(message); fields.next(dims);) append_dims(fields, header.shape);
  const Message values = is_sparse ? text_field(message, proto::sparse::kValues) : message;
  for (Fields fields(values); fields.next(proto::tensor::kType);) header.type = dtype_from_onnx(fields.integer());
  TINDRA_REQUIRE(given.type() == header.type && given.shape() == header.shape, kInvalidArgument,
                 "it is {} {}, but its replacement is {} {}", name_of(header.type), to_string(header.shape),
                 name_of(given.type()), to_string(given.shape()));
}

bool TensorReader::can_borrow(DType type, std::size_t bytes) const {
  return bytes >= kSmallestBorrowed && is_stored_as_in_memory(type) && (source_.file || source_.owner);
}

Tensor TensorReader::from_raw(Header header, std::string_view raw, const MappedFile* file) const {
  if (!can_borrow(header.type, raw.size()) || raw.size() != stored_size(header.type, element_count(header.shape))) {
    return copy_from_raw(header.type, std::move(header.shape), raw);
  }
  return Tensor::borrow(header.type, std::move(header.shape), raw.data(),
                        file != nullptr ? file->lease(std::as_bytes(std::span(raw))) : source_.owner);
}

Tensor TensorReader::read_external(Header header, Message message) {
  const std::size_t needed = stored_size(header.type, element_count(header.shape));
  std::string_view location;
  std::size_t offset = 0;
  std::size_t length = needed;
  for (Fields fields(message); fields.next(proto::tensor::kExternal);) {
    const Message entry = fields.text();
    const std::string_view key = text_field(entry, proto::entry::kKey);
    const std::string_view value = text_field(entry, proto::entry::kValue);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_byte_count(key, value);
    if (key == "length") length = parse_byte_count(key, value);
  }
  TINDRA_REQUIRE(length == needed || length == 0, kInvalidModel,
                 "a {} tensor of shape {} needs {} bytes, but the length of its external data is {}",
                 name_of(header.type), to_string(header.shape), needed, length);
  const auto in_memory = source_.find_external ? source_.find_external(location) : source_.external_data;
  const MappedFile* file = in_memory ? source_.file.get() : external_.open(location).get();
  const std::string_view content = as_message(in_memory ? *in_memory : file->bytes());
  if (offset > content.size() || needed > content.size() - offset) {
    if (content.starts_with("version https://git-lfs")) {
      throw Error(ErrorCode::kInvalidFile,
                  fmt::format("its external data file '{}' is a Git LFS pointer", printable(location)),
                  std::string(kRemedyForLfsPointer));
    }
    throw Error(ErrorCode::kInvalidFile,
                fmt::format("its external data file '{}' is truncated: it has {} bytes, and {} are needed at offset {}",
                            printable(location), content.size(), needed, offset),
                "Download or copy it again");
  }
  if (!can_borrow(header.type, needed)) {
    // Tensors may overlap, and so ask for any number of copies of one file.
    external_bytes_unpacked_ += needed;
    if (in_memory && blocks_in_memory_.insert(content.data()).second) bytes_in_memory_ += content.size();
    const std::size_t stored = in_memory ? bytes_in_memory_ : external_.total_bytes();
    if (external_bytes_unpacked_ > stored) charge(needed * 4, "tensors that share external data");
  }
  return from_raw(std::move(header), content.substr(offset, needed), file);
}

Tensor TensorReader::read_sparse(Message message) {
  Shape shape;
  for (Fields fields(message); fields.next(proto::sparse::kDims);) append_dims(fields, shape);
  const Tensor values = read(text_field(message, proto::sparse::kValues));
  TINDRA_REQUIRE(values.rank() == 1, kInvalidModel, "the values of a sparse tensor must have rank 1");
  const std::size_t width = size_of(values.type());
  charge(checked_size(checked_mul(element_count(shape), static_cast<std::int64_t>(width))), "sparse tensors");
  Tensor dense = Tensor::zeros(values.type(), std::move(shape));
  if (values.size() == 0) return dense;

  const Tensor indices = read(text_field(message, proto::sparse::kIndices));
  TINDRA_REQUIRE(indices.type() == DType::kInt64 &&
                     (indices.shape() == values.shape() || indices.shape() == Shape{values.size(), dense.rank()}),
                 kInvalidModel, "a sparse tensor of rank {} with {} values has {} indices of shape {}", dense.rank(),
                 values.size(), name_of(indices.type()), to_string(indices.shape()));
  bool ascending = true;
  for (std::int64_t i = 0, previous = -1; i < values.size(); ++i) {
    const std::int64_t position = sparse_position(indices, i, dense);
    ascending = ascending && position > previous;
    previous = position;
    if (values.type() == DType::kString) {
      dense.mutable_data<std::string>()[position] = values.data<std::string>()[i];
    } else {
      std::memcpy(static_cast<std::byte*>(dense.mutable_raw()) + position * width, &values.bytes()[i * width], width);
    }
  }
  if (!ascending) findings_.tolerate("the indices of a sparse tensor are not in ascending order");
  return dense;
}

}  // namespace tindra
