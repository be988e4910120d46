#pragma once

#include <cstdint>

#include "kernels/isa.hpp"

namespace tindra::kernels {

// Rows that lie `pitch` floats apart. A pitch of 0 repeats one row.
template <class Float>
struct RowsOf {
  Float* data = nullptr;
  Index pitch = 0;

  Float* row(Index i) const { return data + i * pitch; }
  RowsOf from(Index first_row, Index first_column = 0) const {
    return {data != nullptr ? row(first_row) + first_column : nullptr, pitch};
  }
  operator RowsOf<const Float>() const { return {data, pitch}; }
};
using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

// Prepared models store these numbers, so a change needs a new kPreparedRevision.
enum class UnaryOp : std::uint8_t {
  kIdentity,
  kClip,       // To [alpha, beta]. Relu is [0, infinity].
  kLeakyRelu,  // With slope alpha.
  kAffine,     // alpha x + beta
  kAbs,
  kCeil,
  kCos,
  kElu,  // beta (x if x > 0, otherwise alpha (e^x - 1)), which covers Selu.
  kErf,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,  // alpha x + beta, clipped to [0, 1].
  kHardSwish,
  kLog,
  kMish,
  kPower,  // x to the alpha.
  kReciprocal,
  kRound,
  kSigmoid,
  kSin,
  kSoftplus,
  kSoftsign,
  kSqrt,
  kSwish,  // x sigmoid(alpha x)
  kTanh,
  kSnap,  // To the nearest of alpha times beta, beta + 1, ..., beta + 255: quantising to 8 bits and back.
  kAtan,
  kCelu,  // x if x > 0, otherwise alpha (e^(x / alpha) - 1).
  kSign,
  kAsin,
  kAcos,
};

struct Unary {
  UnaryOp op = UnaryOp::kIdentity;
  float alpha = 0;
  float beta = 0;

  // Whether kernels apply it in registers. The others get a pass of their own while the block is in the cache.
  bool is_cheap() const { return op <= UnaryOp::kLeakyRelu; }
};

// What a kernel does to its result on the way out: activation(result + bias + residual).
struct Epilogue {
  const float* bias = nullptr;  // One for each column.
  ConstRows residual;
  Unary activation;

  Epilogue from(Index first_row, Index first_column) const {
    return {bias != nullptr ? bias + first_column : nullptr, residual.from(first_row, first_column), activation};
  }
};

}  // namespace tindra::kernels
