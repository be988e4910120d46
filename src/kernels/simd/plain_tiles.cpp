#include "kernels/simd/plain_tiles.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/plain_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

constexpr Index kVectorBytes = std::max<Index>(kLanes * sizeof(float), 16);
constexpr Index kTileRows = kVectorBytes == 64 ? 8 : 6;

template <class T>
void multiply_tile(const PlainTile& tile) {
  // The compiler's own vectors, since Highway 1.0 cannot multiply integers of 64 bits.
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  constexpr Index kWidth = kVectorBytes / sizeof(T);
  const T* a[kTileRows];
  Vector sums[kTileRows][2];
  TINDRA_UNROLL
  for (Index row = 0; row < kTileRows; ++row) {
    a[row] = static_cast<const T*>(tile.a) + std::min(row, tile.rows - 1) * tile.a_row_step;
    sums[row][0] = sums[row][1] = Vector{};
  }
  const T* b = static_cast<const T*>(tile.panel);
  const T* const end = b + tile.depth * 2 * kWidth;
  for (Index at = 0; b != end; at += tile.a_depth_step, b += 2 * kWidth) {
    Vector left;
    Vector right;
    std::memcpy(&left, b, kVectorBytes);
    std::memcpy(&right, b + kWidth, kVectorBytes);
    TINDRA_UNROLL
    for (Index row = 0; row < kTileRows; ++row) {
      sums[row][0] += left * a[row][at];
      sums[row][1] += right * a[row][at];
    }
  }
  Vector results[kTileRows][2];  // Apart from the sums, which could not stay in registers if they were indexed.
  TINDRA_UNROLL
  for (Index row = 0; row < kTileRows; ++row) {
    results[row][0] = sums[row][0];
    results[row][1] = sums[row][1];
  }
  for (Index row = 0; row < tile.rows; ++row) {
    T* const c = static_cast<T*>(tile.c) + row * tile.c_pitch;
    Index done = 0;
    for (; done + kWidth <= tile.columns; done += kWidth) {
      Vector before{};
      if (tile.adds) std::memcpy(&before, c + done, kVectorBytes);
      before += results[row][done / kWidth];
      std::memcpy(c + done, &before, kVectorBytes);
    }
    for (; done < tile.columns; ++done)
      c[done] = (tile.adds ? c[done] : 0) + results[row][done / kWidth][done % kWidth];
  }
}

}  // namespace

PlainTileKernel plain_tile_kernel(DType type) {
  const auto bytes = static_cast<Index>(size_of(type));
  return {type == DType::kFloat32   ? multiply_tile<float>
          : type == DType::kFloat64 ? multiply_tile<double>
          : bytes == 4              ? multiply_tile<std::uint32_t>
                                    : multiply_tile<std::uint64_t>,
          kTileRows, 2 * kVectorBytes / bytes};
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

PlainTileKernel plain_tile_kernel(DType type) { return TINDRA_DISPATCH(plain_tile_kernel)(type); }

}  // namespace tindra::kernels
#endif
