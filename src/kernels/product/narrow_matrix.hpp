#pragma once

#include <span>

#include "kernels/work.hpp"
#include "tindra/tensor.hpp"

// Weights that stay narrower than float32 in memory: 16-bit floats, or 4-bit and 8-bit integers with a scale for each
// block of the depth. A decoder reads all its weights for every token, so their size is its speed.

namespace tindra::kernels {

// The packed form is one panel of `width` columns after another, and each panel is one stream of bytes. For floats it
// has a row for each step of the depth. For integers each block has its scales, then its zero points, then rows of
// 32-bit words. A word holds neighbours along the depth: four bytes, or four low nibbles followed by four high ones.
struct NarrowShape {
  static constexpr Index kSmallestBlock = 16;

  DType weights = DType::kUnknown;  // kFloat16, kBFloat16, kUInt4 or kUInt8.
  Index depth = 0;
  Index columns = 0;

  // These three are for integers.
  Index block = 0;                      // kSmallestBlock, or a multiple of twice that.
  DType scales = DType::kUnknown;       // kFloat32, kFloat16 or kBFloat16.
  DType zero_points = DType::kUnknown;  // kUInt8 or kFloat32. Without any, zero is the middle of the range.

  Index width = 2 * tile_shape().lanes;

  void require_valid() const;

  bool is_quantized() const { return weights == DType::kUInt4 || weights == DType::kUInt8; }
  Index bits() const { return weights == DType::kUInt4 ? 4 : weights == DType::kUInt8 ? 8 : 16; }
  Index panels() const { return ceil_div(columns, width); }
  Index blocks() const { return ceil_div(depth, block); }

  Index scale_bytes() const { return width * (scales == DType::kFloat32 ? 4 : 2); }
  Index header_bytes() const {
    return scale_bytes() + width * (zero_points == DType::kFloat32 ? 4 : zero_points == DType::kUInt8 ? 1 : 0);
  }
  Index block_bytes() const { return header_bytes() + block * width * bits() / 8; }
  Index panel_bytes() const { return is_quantized() ? blocks() * block_bytes() : depth * width * 2; }
  Index bytes() const { return checked_mul(panels(), panel_bytes()); }

  // So many neighbours along the depth share a scale where activations are rounded. A block is a whole number of them.
  Index group() const { return std::min(block, 2 * kSmallestBlock); }
  Index groups() const { return ceil_div(depth, group()); }
};

// Such weights as a model stores them.
struct NarrowSource {
  // Floats are a matrix whose columns run along `column_axis`. Integers are bytes as MatMulNBits has them: for each
  // column all its blocks, with the first value in the lowest bits.
  Tensor values;
  int column_axis = 0;

  // The rest is for integers, and has a row for each column.
  Index bits = 0;  // 2, 4 or 8.
  Index depth = 0;
  Index columns = 0;
  Index block = 0;
  Tensor scales;
  Tensor zero_points;  // Absent, or floats, or bytes that are packed as the values are.

  // The smallest form that loses nothing, but that 2-bit values take 4. Its `weights` is kUnknown for float32 values
  // that no 16-bit type holds.
  NarrowShape shape(const Threads& threads) const;
};

// `packed` has room for shape.bytes(). Pages of a mapped file are released as they are done.
void pack_narrow(const NarrowSource& source, const NarrowShape& shape, std::byte* packed, const Threads& threads);

// One column as floats, which is a row of an embedding table.
void unpack_column(const NarrowShape& shape, const std::byte* packed, Index column, float* out);

}  // namespace tindra::kernels
