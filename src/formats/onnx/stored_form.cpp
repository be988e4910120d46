#include "formats/onnx/stored_form.hpp"

#include <bit>
#include <cstring>

#include "base/checked.hpp"
#include "tensor/dtype.hpp"

namespace tindra {

static_assert(std::endian::native == std::endian::little, "weights are used where they lie in the file");

std::size_t stored_size(DType type, std::int64_t count) {
  const int bits = bits_of(type);
  return checked_size(bits < 8 ? ceil_div(count, 8 / bits) : checked_mul(count, bits / 8));
}

bool is_stored_as_in_memory(DType type) { return type != DType::kBool && bits_of(type) >= 8; }

void unpack_elements(std::string_view raw, Tensor& tensor) {
  if (raw.empty()) return;
  auto* out = static_cast<std::uint8_t*>(tensor.mutable_raw());
  if (is_stored_as_in_memory(tensor.type())) {
    std::memcpy(out, raw.data(), raw.size());
  } else if (tensor.type() == DType::kBool) {
    for (const char byte : raw) *out++ = byte != 0 ? 1 : 0;
  } else {
    const auto bits = static_cast<unsigned>(bits_of(tensor.type()));
    const unsigned mask = (1U << bits) - 1;
    const unsigned sign = kind_of(tensor.type()) == TypeKind::kSigned ? 1U << (bits - 1) : 0;
    for (std::uint64_t bit = 0, end = static_cast<std::uint64_t>(tensor.size()) * bits; bit < end; bit += bits) {
      const unsigned byte = static_cast<std::uint8_t>(raw[bit / 8]);
      *out++ = static_cast<std::uint8_t>((((byte >> (bit % 8)) & mask) ^ sign) - sign);
    }
  }
}

std::string pack_elements(const Tensor& tensor) {
  const auto bits = static_cast<unsigned>(bits_of(tensor.type()));
  std::string raw(stored_size(tensor.type(), tensor.size()), '\0');
  std::uint64_t bit = 0;
  for (const std::byte element : tensor.bytes()) {
    const unsigned field = (std::to_integer<unsigned>(element) & ((1U << bits) - 1)) << (bit % 8);
    raw[bit / 8] = static_cast<char>(static_cast<std::uint8_t>(raw[bit / 8]) | field);
    bit += bits;
  }
  return raw;
}

}  // namespace tindra
