#pragma once

#include <cstdint>

#include "tindra/tensor.hpp"

namespace tindra {

// The floating-point types of 16 bits and fewer, which C++ lacks.
bool is_small_float(DType type);

double decode_small_float(DType type, std::uint16_t bits);

// Rounds to nearest even, except that float8e8m0 rounds up, which is ONNX's default for it.
std::uint16_t encode_small_float(DType type, double value, bool saturate);

}  // namespace tindra
