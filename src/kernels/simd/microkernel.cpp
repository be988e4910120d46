#include "kernels/simd/microkernel.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/microkernel.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/multiply_add-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// Two vectors for each row, two of B and one of A must fit in the registers, and a pointer for each row too.
constexpr int kTileRows = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 8 : 6;
constexpr Index kCacheLine = 64;

// Where masks are free, the last vector of a row always has one. Elsewhere a partial vector works on padded copies.
constexpr bool kMasksAreFree = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// So few rows leave time for nothing but streaming the panel, and the hardware alone does not look far enough ahead.
constexpr int kMostStreamingRows = 3;
constexpr Index kStreamingDistance = 512;  // Floats.

struct Tile {
  const float* a[kTileRows];
  ConstRows initial;
  ConstRows residual;
  Rows c;
  const char* prefetch;
  Index prefetch_step;  // Bytes for every two steps of the depth.
};

// Turns integer sums into floats and adds the bias.
template <int kVectors, int kCount>
HWY_INLINE void rescale(const PanelProduct& product, Vec (&sums)[kCount]) {
  TINDRA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Index lanes = product.columns - v * kLanes;
    const auto per_column = [&](const float* values) TINDRA_INLINE_LAMBDA {
      if (values == nullptr) return zero();
      return lanes >= kLanes ? load(values + v * kLanes) : load(values + v * kLanes, lanes);
    };
    const Vec scale = per_column(product.integers.scale);
    const Vec bias = per_column(product.epilogue.bias);
    TINDRA_UNROLL
    for (int i = v; i < kCount; i += kVectors) sums[i] = hn::MulAdd(hn::ConvertTo(Tag(), as_ints(sums[i])), scale, bias);
  }
}

template <Arithmetic kArithmetic, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, const Tile& tile) {
  const Index last_lanes = product.columns - (kVectors - 1) * kLanes;
  const auto load_sum = [&](ConstRows from, int i) TINDRA_INLINE_LAMBDA {
    const float* at = from.row(i / kVectors) + i % kVectors * kLanes;
    return kMasksAreFree && i % kVectors == kVectors - 1 ? load(at, last_lanes) : load(at);
  };
  Vec sums[kRows * kVectors];
  TINDRA_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = load_sum(tile.initial, i);
  if (kArithmetic == Arithmetic::kQuads && !product.accumulate) {
    const IntVec factor = hn::Set(IntTag(), -product.integers.zero_point);
    TINDRA_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = i < kVectors ? as_floats(hn::Mul(as_ints(sums[i]), factor)) : sums[i % kVectors];
  }

  const float* b = product.panel;
  const char* prefetch = tile.prefetch;
  const Index prefetch_step = tile.prefetch_step;
  const Index depth = product.depth;
  const float* a[kRows];
  TINDRA_UNROLL
  for (int row = 0; row < kRows; ++row) a[row] = tile.a[row];

  const auto step = [&](Index k) TINDRA_INLINE_LAMBDA {
    Vec columns[kVectors];
    TINDRA_UNROLL
    for (int v = 0; v < kVectors; ++v) columns[v] = load(b + v * kLanes);
    TINDRA_UNROLL
    for (Index at = 0; kRows <= kMostStreamingRows && at < kVectors * kLanes; at += kCacheLine / Index{sizeof(float)}) {
      __builtin_prefetch(b + kStreamingDistance + at);
    }
    b += kVectors * kLanes;
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec factor = splat(a[row][k]);
      TINDRA_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row * kVectors + v] = multiply_add<kArithmetic>(factor, columns[v], sums[row * kVectors + v]);
    }
  };
  for (const Index start : product.segments) {
    Index k = start;
    if (depth % 2 != 0) step(k++);
    for (const Index end = start + depth; k != end; k += 2) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
      step(k);
      step(k + 1);
    }
  }

  if (kArithmetic != Arithmetic::kFloat && product.integers.scale != nullptr) rescale<kVectors>(product, sums);
  if (tile.residual.data != nullptr) {
    TINDRA_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::Add(sums[i], load_sum(tile.residual, i));
    }
  }
  activate_in_registers(product.epilogue.activation, sums);
  const Rows c = tile.c;
  TINDRA_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    float* at = c.row(i / kVectors) + i % kVectors * kLanes;
    (kMasksAreFree && i % kVectors == kVectors - 1) ? store(sums[i], at, last_lanes) : store(sums[i], at);
  }
}

using TileKernel = void (*)(const PanelProduct&, const Tile&);

// By width and height.
template <Arithmetic kArithmetic, int... kIndices>
constexpr std::array<std::array<TileKernel, kTileRows>, 2> tile_kernels(
    std::integer_sequence<int, kIndices...> /*rows*/) {
  if constexpr (kArithmetic == Arithmetic::kQuads && !kMayHaveByteProducts) {
    return {};
  } else {
    return {{{multiply_tile<kArithmetic, kIndices + 1, 1>...}, {multiply_tile<kArithmetic, kIndices + 1, 2>...}}};
  }
}

// Copies up to two vectors from each row.
HWY_INLINE void copy_columns(ConstRows from, Rows to, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      store(load(from.row(row) + at, lanes), to.row(row) + at, lanes);
    });
  }
}

// A panel that ends in a partial vector works on padded copies, which keeps every mask out of the tile kernels.
class Padding {
 public:
  HWY_INLINE ConstRows pad(ConstRows from, Index rows, Index columns) {
    if (from.data == nullptr) return from;
    for (Index row = 0; row < (from.pitch == 0 ? 1 : rows); ++row) {
      for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        store(load(from.row(row) + at, lanes), all().row(row) + at);
      });
    }
    return {values_, from.pitch == 0 ? 0 : 2 * kLanes};
  }
  HWY_INLINE Rows all() { return {values_, 2 * kLanes}; }

 private:
  HWY_ALIGN float values_[kLanes * 2 * kTileRows];
};

// The lines that the next tile writes, or reads only at its end, would otherwise miss one after another.
HWY_INLINE void prefetch_rows(ConstRows block, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    __builtin_prefetch(block.row(row));
    if (2 * kLanes * Index{sizeof(float)} > kCacheLine) __builtin_prefetch(block.row(row) + columns - 1);
  }
}

}  // namespace

void multiply_panel(const PanelProduct& product) {
  constexpr auto kHeights = std::make_integer_sequence<int, kTileRows>();
  static constexpr std::array kKernels = {tile_kernels<Arithmetic::kFloat>(kHeights),
                                          tile_kernels<Arithmetic::kPairs>(kHeights),
                                          tile_kernels<Arithmetic::kQuads>(kHeights)};
  HWY_ALIGN static constexpr float kZeros[2 * kLanes] = {};
  const Arithmetic arithmetic = product.integers.arithmetic;
  const auto& by_height = kKernels[static_cast<std::size_t>(arithmetic)][product.columns > kLanes ? 1 : 0];
  const Epilogue& epilogue = product.epilogue;
  const float* const start =
      arithmetic == Arithmetic::kFloat ? epilogue.bias : reinterpret_cast<const float*>(product.integers.column_sums);
  const Index tiles = (product.rows + kTileRows - 1) / kTileRows;
  if (tiles == 0) return;
  const Index prefetches = std::max<Index>(product.depth / 2 * std::ssize(product.segments), 1);
  const Index later_per_tile = product.later.bytes / tiles;

  Tile tile;
  tile.prefetch = static_cast<const char*>(product.upcoming.data != nullptr ? product.upcoming.data : product.panel);
  tile.prefetch_step =
      product.rows <= kMostStreamingRows ? 0 : std::min(product.upcoming.bytes / (tiles * prefetches), kCacheLine);
  // Tiles of nearly equal height: a lone last row would leave the multipliers waiting on their own latency.
  const Index short_height = product.rows / tiles;
  const Index tall_tiles = product.rows % tiles;
  for (Index index = 0, first = 0; index < tiles; ++index) {
    const Index rows = short_height + (index < tall_tiles ? 1 : 0);
    for (Index row = 0; row < rows; ++row) {
      tile.a[row] = product.row_offsets != nullptr ? product.a.data + product.row_offsets[first + row]
                                                   : product.a.row(first + row);
    }
    for (Index at = 0; at < later_per_tile; at += kCacheLine) {
      __builtin_prefetch(static_cast<const char*>(product.later.data) + index * later_per_tile + at, 0, 2);
    }
    const Rows c = product.c.from(first);
    tile.c = c;
    tile.initial = product.accumulate ? ConstRows(c) : ConstRows{start != nullptr ? start : kZeros, 0};
    tile.residual = epilogue.residual.from(first);
    // One tile ahead, as a shallow product is over before a line can arrive.
    const Index first_ahead = index == 0 ? 0 : first + rows;
    const Index rows_ahead = std::min(first + 2 * rows, product.rows) - first_ahead;
    if (tile.residual.data != nullptr) prefetch_rows(epilogue.residual.from(first_ahead), rows_ahead, product.columns);
    if (product.writes_cold_memory) prefetch_rows(product.c.from(first_ahead), rows_ahead, product.columns);
    if (kMasksAreFree || product.columns % kLanes == 0) {
      by_height[rows - 1](product, tile);
    } else {
      Padding sums;
      Padding initial;
      Padding residual;
      tile.c = sums.all();
      tile.initial = initial.pad(tile.initial, rows, product.columns);
      tile.residual = residual.pad(tile.residual, rows, product.columns);
      by_height[rows - 1](product, tile);
      copy_columns(sums.all(), c, rows, product.columns);
    }
    tile.prefetch += tile.prefetch_step * prefetches;
    first += rows;
  }
  if (!epilogue.activation.is_cheap())
    kernels::apply_unary(epilogue.activation, product.c, product.c, product.rows, product.columns);
}

double exercise_multiply_add(Index rounds) {
  constexpr int kChains = 2 * kTileRows;
  volatile float opaque = 0.5F;
  const Vec factor = splat(opaque);
  Vec sums[kChains];
  for (Vec& sum : sums) sum = splat(opaque);
  for (Index round = 0; round < rounds; ++round) {
    TINDRA_UNROLL
    for (Vec& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  TINDRA_UNROLL
  for (const Vec& sum : sums) opaque = sum_of(sum);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

TileShape tile_shape() { return {kLanes, kTileRows, 2 * kLanes}; }

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void multiply_panel(const PanelProduct& product) { TINDRA_DISPATCH(multiply_panel)(product); }
double exercise_multiply_add(Index rounds) { return TINDRA_DISPATCH(exercise_multiply_add)(rounds); }
TileShape tile_shape() { return TINDRA_DISPATCH(tile_shape)(); }

}  // namespace tindra::kernels
#endif
