#pragma once

#include "kernels/isa.hpp"
#include "tindra/tensor.hpp"

// Loops over consecutive elements of several types. All have one signature, so that what calls them is compiled once.

namespace tindra::kernels {

// Operands that a function does not have are ignored. The output may be an operand whose elements are as large.
using RowFunction = void (*)(void* out, const void* a, const void* b, const void* c, Index count);

// Integers wrap around, and dividing one by zero throws. The larger or smaller of two is NaN if either is.
enum class RowOp : std::uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kTruncatedMod,
  kFlooredMod,
  kMax,
  kMin,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // These two take an int64's bits as unsigned.
  kShiftRight,
  kAbs,
  kCeil,
  kFloor,
  kRound,
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kEqual,  // From here on they give booleans.
  kNotEqual,
  kLess,
  kLessOrEqual,
};

// Null if the type has none. Only float32, float64, int32, int64, uint8 and bool have any.
RowFunction row_function(RowOp op, DType type);

// a ? b : c, for elements of 1, 2, 4 or 8 bytes.
RowFunction selection_function(std::size_t element_bytes);

// As QuantizeLinear for float32 values `a`, scales `b` and zero points `c`, to an integer type of 8 or 16 bits.
RowFunction quantization_function(DType type);

// The next type that holds all values of this one, on the way to one with row functions. kUnknown if there is none.
// For uint64 it is int64, which holds only its bits.
DType wider_type(DType type);

// As Cast does it. There is one between any two of float32, float64, int32 and int64, and both ways between a type and
// its wider_type(), except to bool. Null for the others.
RowFunction conversion_function(DType from, DType to);

}  // namespace tindra::kernels
