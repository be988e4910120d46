#include "tensor/small_float.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// A sign bit above an exponent and a mantissa. Codes above `largest` are infinity, if there is one, and then NaN.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  unsigned largest;
  unsigned nan;  // Equal to the sign bit in the formats that give up minus zero for it.
  bool has_infinity;
};

FloatFormat format_of(DType type) {
  switch (type) {
    case DType::kFloat16: return {10, 15, 0x7BFF, 0x7E00, true};
    case DType::kBFloat16: return {7, 127, 0x7F7F, 0x7FC0, true};
    case DType::kFloat8E4M3FN: return {3, 7, 0x7E, 0x7F, false};
    case DType::kFloat8E4M3FNUZ: return {3, 8, 0x7F, 0x80, false};
    case DType::kFloat8E5M2: return {2, 15, 0x7B, 0x7E, true};
    case DType::kFloat8E5M2FNUZ: return {2, 16, 0x7F, 0x80, false};
    default: return {1, 1, 0x7, 0x8, false};  // float4e2m1, which has no NaN and stores minus zero for one.
  }
}

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

std::uint16_t encode_power_of_two(double value, bool saturate) {
  if (std::isnan(value)) return 0xFF;
  if (std::isinf(value)) return saturate ? 0xFE : 0xFF;
  if (value == 0) return 0;
  int exponent = 0;
  if (std::frexp(std::abs(value), &exponent) == 0.5) --exponent;
  return static_cast<std::uint16_t>(std::clamp(exponent + 127, 0, saturate ? 0xFE : 0xFF));
}

}  // namespace

bool is_small_float(DType type) { return is_float(type) && bits_of(type) <= 16; }

double decode_small_float(DType type, std::uint16_t bits) {
  if (type == DType::kFloat8E8M0) return bits == 0xFF ? kNotANumber : std::ldexp(1.0, bits - 127);
  const FloatFormat format = format_of(type);
  const unsigned sign_bit = 1U << (bits_of(type) - 1);
  const unsigned code = bits & (sign_bit - 1);
  const double sign = (bits & sign_bit) != 0 ? -1 : 1;
  if (format.has_infinity && code == format.largest + 1) return sign * std::numeric_limits<double>::infinity();
  if (code > format.largest || (bits == format.nan && type != DType::kFloat4E2M1)) return kNotANumber;
  const unsigned implicit_one = 1U << format.mantissa_bits;
  const auto exponent = static_cast<int>(code >> format.mantissa_bits);
  const unsigned mantissa = (code & (implicit_one - 1)) | (exponent != 0 ? implicit_one : 0);
  return sign * std::ldexp(mantissa, std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

std::uint16_t encode_small_float(DType type, double value, bool saturate) {
  if (type == DType::kFloat8E8M0) return encode_power_of_two(value, saturate);
  const FloatFormat format = format_of(type);
  const unsigned sign_bit = 1U << (bits_of(type) - 1);
  const unsigned sign = std::signbit(value) ? sign_bit : 0;
  if (std::isnan(value)) return static_cast<std::uint16_t>(format.nan | sign);

  // Codes count up through the representable magnitudes, so a mantissa that rounds over carries into the exponent.
  double code = std::abs(value);
  if (std::isfinite(code) && code != 0) {
    const int exponent = std::max(std::ilogb(code), 1 - format.bias);
    code = std::nearbyint(std::ldexp(code, format.mantissa_bits - exponent)) +
           std::ldexp(exponent + format.bias - 1, format.mantissa_bits);
  }
  if (code > format.largest) {
    const bool clamps = type == DType::kFloat4E2M1 || (saturate && bits_of(type) == 8);
    code = clamps ? format.largest : format.has_infinity ? format.largest + 1 : format.nan;
  }
  if (code == 0 && format.nan == sign_bit && type != DType::kFloat4E2M1) return 0;
  return static_cast<std::uint16_t>(static_cast<unsigned>(code) | sign);
}

}  // namespace tindra
