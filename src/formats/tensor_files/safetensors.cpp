#include "formats/tensor_files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/checked.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/stored_form.hpp"
#include "formats/tensor_files/little_endian.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

struct SafetensorsType {
  std::string_view code;
  DType type;
};

constexpr auto kSafetensorsTypes = std::to_array<SafetensorsType>({
    {"BOOL", DType::kBool},
    {"U8", DType::kUInt8},
    {"I8", DType::kInt8},
    {"U16", DType::kUInt16},
    {"I16", DType::kInt16},
    {"U32", DType::kUInt32},
    {"I32", DType::kInt32},
    {"U64", DType::kUInt64},
    {"I64", DType::kInt64},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
    {"F8_E4M3", DType::kFloat8E4M3FN},
    {"F8_E4M3FNUZ", DType::kFloat8E4M3FNUZ},
    {"F8_E5M2", DType::kFloat8E5M2},
    {"F8_E5M2FNUZ", DType::kFloat8E5M2FNUZ},
    {"F8_E8M0", DType::kFloat8E8M0},
});

std::vector<std::int64_t> sizes_in(const nlohmann::json& entry, const char* key) {
  const auto is_size = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && std::in_range<std::int64_t>(item.get<std::uint64_t>());
  };
  const auto list = entry.find(key);
  TINDRA_REQUIRE(list != entry.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_size),
                 kInvalidFile, "the header is damaged: '{}' is not a list of sizes", key);
  return list->get<std::vector<std::int64_t>>();
}

DType safetensors_type_of(const nlohmann::json& entry) {
  const auto code = entry.find("dtype");
  TINDRA_REQUIRE(code != entry.end() && code->is_string(), kInvalidFile, "the header is damaged: it names no type");
  const std::string_view text = code->get_ref<const std::string&>();
  const auto known = std::ranges::find(kSafetensorsTypes, text, &SafetensorsType::code);
  TINDRA_REQUIRE(known != kSafetensorsTypes.end(), kUnsupported, "the type {} is not supported", printable(text));
  return known->type;
}

// `unclaimed` counts down the bytes of `data`, so that tensors which overlap cannot take more memory than the file.
Tensor read_safetensor(const nlohmann::json& entry, std::string_view data, std::int64_t& unclaimed,
                       const std::shared_ptr<const void>& owner) {
  const DType type = safetensors_type_of(entry);
  const Shape shape = sizes_in(entry, "shape");
  TINDRA_REQUIRE(shape.size() <= kMaxRank, kLimitExceeded, "its rank of {} is over the limit of {}", shape.size(),
                 kMaxRank);
  const std::int64_t size = checked_mul(element_count(shape), static_cast<std::int64_t>(size_of(type)));
  const std::vector<std::int64_t> range = sizes_in(entry, "data_offsets");
  TINDRA_REQUIRE(range.size() == 2 && range[1] - range[0] == size, kInvalidFile,
                 "the header is damaged: {} {} does not fill the bytes [{}]", name_of(type), to_string(shape),
                 join(range));
  const std::string_view bytes = LittleEndianReader(data, "the safetensors file").take(range[1]).substr(range[0]);
  unclaimed -= size;
  TINDRA_REQUIRE(unclaimed >= 0, kInvalidFile, "the header is damaged: tensors overlap");
  if (owner && type != DType::kBool) return Tensor::borrow(type, shape, bytes.data(), owner);
  Tensor tensor(type, shape);
  unpack_elements(bytes, tensor);
  return tensor;
}

}  // namespace

std::vector<NamedTensor> parse_safetensors(std::string_view content, const std::shared_ptr<const void>& owner) {
  LittleEndianReader reader(content, "the safetensors file");
  const std::string_view text = reader.take(reader.number(8));
  const std::string_view data = content.substr(8 + text.size());
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  TINDRA_REQUIRE(header.is_object(), kInvalidFile, "the safetensors file is damaged: its header is not a JSON object");
  std::vector<NamedTensor> tensors;
  std::int64_t unclaimed = std::ssize(data);
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    tensors.push_back(
        {entry.key(), with_context([&] { return fmt::format("tensor '{}'", printable(entry.key())); },
                                   [&] { return read_safetensor(entry.value(), data, unclaimed, owner); })});
  }
  return tensors;
}

}  // namespace tindra
