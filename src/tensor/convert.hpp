#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tindra/tensor.hpp"

namespace tindra {

// Code that serves every numeric type widens to double or int64, computes, and narrows once.
//
// Narrowing to a float type rounds to nearest even. Float to integer truncates, saturates at the ends of int64 (NaN
// gives 0) and then wraps to the type, as integer to integer does. To bool, anything but zero is true. A uint64 keeps
// its bit pattern in an int64. Strings, complex numbers and containers throw.

// `count` elements of `type` at `source`, which need not be aligned.
void widen(DType type, const void* source, std::int64_t count, double* out);
void widen(DType type, const void* source, std::int64_t count, std::int64_t* out);

// `saturate` matters for the 8-bit floats only: too large a value becomes the largest one, not infinity or NaN.
void narrow(const double* source, std::int64_t count, DType type, void* out, bool saturate = true);
void narrow(const std::int64_t* source, std::int64_t count, DType type, void* out, bool saturate = true);

std::vector<double> to_doubles(const Tensor& tensor);
std::vector<std::int64_t> to_int64s(const Tensor& tensor);

// Fills `tensor`, whose size must match.
void assign(Tensor& tensor, std::span<const double> values);
void assign(Tensor& tensor, std::span<const std::int64_t> values);

// Fills `to`, whose size must match.
void convert_into(const Tensor& from, Tensor& to, bool saturate = true);

// The tensor itself if it already has that type.
Tensor convert(const Tensor& tensor, DType type, bool saturate = true);

}  // namespace tindra
