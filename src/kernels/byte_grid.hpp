#pragma once

#include "kernels/epilogue.hpp"

namespace tindra::kernels {

using ByteRows = RowsOf<std::uint8_t>;
using ConstByteRows = RowsOf<const std::uint8_t>;

// What 8-bit integers stand for: (byte - zero_point) * scale. Where a grid is absent, the data is float32.
struct ByteGrid {
  enum class Kind : std::uint8_t { kAbsent, kUnsigned, kSigned };

  Kind kind = Kind::kAbsent;
  float scale = 1;
  std::int32_t zero_point = 0;

  explicit operator bool() const { return kind != Kind::kAbsent; }
  bool operator==(const ByteGrid&) const = default;

  // Kernels work on unsigned bytes. Flipping its top bit makes a signed byte an unsigned one that is 128 larger.
  std::int32_t flip() const { return kind == Kind::kSigned ? 128 : 0; }
  std::int32_t unsigned_zero() const { return zero_point + flip(); }
};

// Rows of bytes on a grid, or of 32-bit elements if it is absent. The pitch counts elements.
struct GridRows {
  void* data = nullptr;
  Index pitch = 0;
  ByteGrid grid;

  ByteRows bytes() const { return {static_cast<std::uint8_t*>(data), pitch}; }
  Rows floats() const { return {static_cast<float*>(data), pitch}; }
  GridRows from(Index row, Index column) const {
    return {grid ? static_cast<void*>(bytes().from(row, column).data) : floats().from(row, column).data, pitch, grid};
  }
};

inline constexpr Index kByteValues = 256;

// What becomes of exact integer sums: table[quantised(activation(rounded(sums * scale + bias) + residual))].
// All but the result may be absent. Without a scale, the sums are stored as int32 and nothing else applies.
struct SumsEpilogue {
  const float* scale = nullptr;
  bool has_one_scale = false;  // Otherwise there is one for each column.
  float input_scale = 1;       // A further factor, which dynamic quantisation chooses in each run.
  const float* bias = nullptr;
  ByteGrid before_residual;
  GridRows residual;
  Unary activation;
  GridRows result;
  const std::uint8_t* table = nullptr;

  // Makes this copy of `whole` its part from that row and column on. Copying it anew would slow a shallow product.
  const SumsEpilogue& move_to(const SumsEpilogue& whole, Index row, Index column) {
    if (scale != nullptr && !has_one_scale) scale = whole.scale + column;
    if (bias != nullptr) bias = whole.bias + column;
    residual.data = whole.residual.from(row, column).data;
    result.data = whole.result.from(row, column).data;
    return *this;
  }
};

}  // namespace tindra::kernels
