#include "formats/tensor_files/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>
#include <vector>

#include "base/checked.hpp"
#include "base/text.hpp"
#include "formats/onnx/stored_form.hpp"
#include "formats/tensor_files/little_endian.hpp"
#include "formats/tensor_files/unicode.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

struct NumpyType {
  std::string_view code;
  DType type;
};

constexpr std::array<NumpyType, 14> kNumpyTypes = {{
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
}};

struct NpyLayout {
  DType type = DType::kUnknown;
  Shape shape;
  std::int64_t item_bytes = 0;
  std::int64_t word_bytes = 1;  // The unit that byte order applies to. For strings, 4 means UTF-32.
  bool big_endian = false;
  bool fortran_order = false;
};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyLayout parse() {
    NpyLayout layout;
    bool has_shape = false;
    expect(take("{"));
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(take(":"));
      if (key == "descr") {
        TINDRA_REQUIRE(!take("["), kUnsupported, "it is a structured array. Save each field as an array of its own");
        parse_type(quoted(), layout);
      } else if (key == "fortran_order") {
        layout.fortran_order = take("True");
        expect(layout.fortran_order || take("False"));
      } else {
        expect(key == "shape");
        layout.shape = tuple();
        has_shape = true;
      }
      take(",");
    }
    expect(has_shape && layout.type != DType::kUnknown);
    return layout;
  }

 private:
  static void expect(bool holds) { TINDRA_REQUIRE(holds, kInvalidFile, "the header of the NumPy array is damaged"); }

  static std::int64_t take_number(std::string_view& text) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    expect(error == std::errc() && number >= 0);
    text.remove_prefix(end - text.data());
    return number;
  }

  static void parse_type(std::string_view code, NpyLayout& layout) {
    layout.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code.starts_with('U') || code.starts_with('S')) {
      layout.type = DType::kString;
      layout.word_bytes = code.starts_with('U') ? 4 : 1;
      code.remove_prefix(1);
      layout.item_bytes = checked_mul(take_number(code), layout.word_bytes);
      expect(code.empty() && layout.item_bytes > 0);
      return;
    }
    TINDRA_REQUIRE(!code.starts_with('O'), kUnsupported,
                   "it holds pickled Python objects. Save it with a numeric type, or with astype(str)");
    const auto* known = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
    TINDRA_REQUIRE(known != kNumpyTypes.end(), kUnsupported,
                   "ONNX has no element type for NumPy's '{}'. Convert it with astype(), or save it as a .pb file",
                   printable(code));
    layout.type = known->type;
    layout.item_bytes = static_cast<std::int64_t>(size_of(known->type));
    layout.word_bytes = layout.item_bytes / (kind_of(known->type) == TypeKind::kComplex ? 2 : 1);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\n"))); }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view quoted() {
    const char quote = take("\"") ? '"' : '\'';
    expect(quote == '"' || take("'"));
    const std::size_t length = rest_.find(quote);
    expect(length != std::string_view::npos);
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  Shape tuple() {
    Shape shape;
    expect(take("("));
    while (!take(")")) {
      TINDRA_REQUIRE(shape.size() < kMaxRank, kLimitExceeded, "the array's rank is above the limit of {}", kMaxRank);
      shape.push_back(take_number(rest_));
      take("L");  // Python 2 wrote its long integers so.
      take(",");
    }
    return shape;
  }

  std::string_view rest_;
};

// `data` as a row-major, little-endian file would have it.
std::string in_native_order(std::string_view data, const NpyLayout& layout) {
  std::string native(data);
  if (layout.fortran_order) {
    const Strides strides = row_major_strides(layout.shape);
    Shape index(layout.shape.size(), 0);
    std::int64_t target = 0;
    for (std::int64_t source = 0; source < std::ssize(data); source += layout.item_bytes) {
      std::memcpy(&native[target * layout.item_bytes], &data[source], layout.item_bytes);
      for (std::size_t axis = 0; axis < index.size(); ++axis) {
        target += strides[axis];
        if (++index[axis] < layout.shape[axis]) break;
        target -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  }
  if (layout.big_endian) {
    for (auto word = native.begin(); word != native.end(); word += layout.word_bytes) {
      std::reverse(word, word + layout.word_bytes);
    }
  }
  return native;
}

// NumPy pads each string with zeros to the length of the longest.
void decode_strings(std::string_view data, const NpyLayout& layout, Tensor& tensor) {
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const std::string_view item = data.substr(i * layout.item_bytes, layout.item_bytes);
    std::string& text = tensor.mutable_data<std::string>()[i];
    text = layout.word_bytes == 4 ? utf32_to_utf8(item) : std::string(item);
    text.erase(text.find_last_not_of('\0') + 1);
  }
}

// As Unicode if every element is UTF-8, and otherwise as bytes.
Tensor encode_strings(const Tensor& tensor, std::string& code) {
  const std::span<const std::string> texts = tensor.values<std::string>();
  std::vector<std::string> items;
  for (const std::string& text : texts) {
    if (std::optional<std::string> wide = utf8_to_utf32(text)) items.push_back(std::move(*wide));
  }
  const bool is_unicode = items.size() == texts.size();
  if (!is_unicode) items.assign(texts.begin(), texts.end());
  const std::size_t unit = is_unicode ? 4 : 1;
  std::size_t width = unit;
  for (const std::string& item : items) width = std::max(width, item.size());
  code = fmt::format("{}{}", is_unicode ? 'U' : 'S', width / unit);
  Tensor bytes = Tensor::zeros(DType::kUInt8, {tensor.size(), static_cast<std::int64_t>(width)});
  for (std::size_t i = 0; i < items.size(); ++i)
    items[i].copy(static_cast<char*>(bytes.mutable_raw()) + i * width, width);
  return bytes;
}

DType nearest_numpy_type(DType type) {
  if (std::ranges::find(kNumpyTypes, type, &NumpyType::type) != kNumpyTypes.end()) return type;
  if (is_float(type)) return DType::kFloat32;
  return kind_of(type) == TypeKind::kSigned ? DType::kInt8 : DType::kUInt8;
}

// The layout, and the elements as the file has them.
std::pair<NpyLayout, std::string_view> split_npy(std::string_view content) {
  TINDRA_REQUIRE(content.starts_with(kNpyMagic), kInvalidFile, "it is not a NumPy array");
  LittleEndianReader reader(content.substr(kNpyMagic.size()), "the NumPy array");
  const std::uint64_t version = reader.number(2) & 0xFFU;
  TINDRA_REQUIRE(version >= 1 && version <= 3, kUnsupported, "version {} of NumPy's format is not supported", version);
  const NpyLayout layout = NpyHeaderParser(reader.take(reader.number(version == 1 ? 2 : 4))).parse();
  return {layout, reader.take(checked_mul(element_count(layout.shape), layout.item_bytes))};
}

}  // namespace

Tensor view_npy(std::string_view content, std::shared_ptr<const void> owner) {
  const auto [layout, data] = split_npy(content);
  if (layout.big_endian || layout.fortran_order || layout.type == DType::kString || layout.type == DType::kBool)
    return {};
  return Tensor::borrow(layout.type, layout.shape, data.data(), std::move(owner));
}

Tensor parse_npy(std::string_view content) {
  auto [layout, data] = split_npy(content);
  std::string reordered;
  if (layout.big_endian || layout.fortran_order) data = reordered = in_native_order(data, layout);
  Tensor tensor(layout.type, layout.shape);
  if (layout.type == DType::kString) {
    decode_strings(data, layout, tensor);
  } else {
    unpack_elements(data, tensor);
  }
  return tensor;
}

NpyFile encode_npy(const Tensor& tensor) {
  if (const MapTable* table = tensor.map_table()) return encode_npy(table->values);
  TINDRA_REQUIRE(!is_container(tensor.type()), kUnsupported, "NumPy's files cannot hold a {}. Write it to a .pb file",
                 name_of(tensor.type()));
  NpyFile file;
  std::string code;
  if (tensor.type() == DType::kString) {
    file.elements = encode_strings(tensor, code);
  } else {
    file.elements = convert(tensor, nearest_numpy_type(tensor.type()));
    code = std::ranges::find(kNumpyTypes, file.elements.type(), &NumpyType::type)->code;
  }
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                                 join(tensor.shape()), tensor.rank() == 1 ? "," : "");
  // The elements start on a multiple of 64, after the magic, the version and the header's length.
  constexpr std::int64_t kPreamble = kNpyMagic.size() + 4;
  text.resize(round_up(kPreamble + std::ssize(text) + 1, 64) - kPreamble, ' ');
  text.back() = '\n';
  file.header = kNpyMagic;
  append_number(file.header, 1, 2);
  append_number(file.header, text.size(), 2);
  file.header += text;
  return file;
}

}  // namespace tindra
