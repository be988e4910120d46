#pragma once

#include <span>
#include <string_view>

#include "kernels/product/byte_matrix.hpp"
#include "kernels/simd/narrow_products.hpp"

// The forms in which a matrix product's operands can be held, beside float32. A new type of weight, or a new
// instruction, is a new row of a table in formats.cpp.

namespace tindra::kernels {

// A way to multiply 8-bit activations by 8-bit weights (byte_matrix.hpp). All give the same exact sums.
struct ByteFormat {
  std::string_view name;  // Prepared models store it.
  ByteDot dot;
  CpuFeature needs;
};

std::span<const ByteFormat> all_byte_formats();

// Roughly how long a step takes, as a share of one by kPairs, if each has so many extra steps.
double cost_of_step(ByteDot dot, double extra_steps = 0);

// Whether this processor has what the format needs, under the active instruction set.
bool is_available(const ByteFormat& format);

// For other kernels that use the instructions of those formats.
bool has_byte_quads();
bool has_byte_pairs();

// Throws unless there is such a format and it is available.
const ByteFormat& byte_format_named(std::string_view name);

// The fastest for these weights, which have the shape that `shape_for` gives.
const ByteFormat& byte_format_for(const ByteSource& source, FunctionRef<ByteShape(ByteDot)> shape_for);

// The fastest for which no weights are unsafe.
const ByteFormat& byte_format_for_any_weights();

// A way to multiply narrow weights (narrow_matrix.hpp), which give float32. They are packed alike for all ways.
struct NarrowFormat {
  std::string_view name;
  DType input;
  DType weights;
  ByteProducts products = ByteProducts::kNone;
  bool (*is_available)() = nullptr;  // Null if it always is.
};

// The fastest that is available. It rounds the input to 8 bits only if it may.
const NarrowFormat& narrow_format_for(DType weights, bool may_round_input);

}  // namespace tindra::kernels
