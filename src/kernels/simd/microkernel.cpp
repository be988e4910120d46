#include "kernels/simd/microkernel.hpp"

#include <utility>

#include "base/checked.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"
#include "kernels/simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/microkernel.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// The height of a tile, by its vectors less one. Its sums, a row of B and an element of A must fit in the registers.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Loads of this width are scarcer than multiplications, and the squarest tile needs the fewest.
constexpr std::array kTallest = {8, 12, 8, 6};
#elif HWY_ARCH_WASM && !defined(__wasm_relaxed_simd__)
constexpr std::array kTallest = {5,
                                 5};  // Browsers leave 15 registers on x86, and a product needs one until it is added.
#else
constexpr std::array kTallest = HWY_ARCH_ARM_A64 ? std::array{8, 8} : std::array{6, 6};
#endif
static_assert(kTallest.size() == kWidestPanel);
constexpr int kTileRows = kTallest.back();
constexpr Index kCacheLine = 64;
constexpr bool kCanPrefetch = !HWY_ARCH_WASM;

// Where vectors have masks, the tile kernels take a partial one themselves. Elsewhere they work on padded copies.
constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// So few rows leave time for nothing but streaming the panel, and the hardware alone does not look far enough ahead.
constexpr int kMostStreamingRows = 3;
constexpr Index kStreamingDistance = 512;  // Floats.

// A wide tile has more cache lines than can be on their way at once, so it fetches its rows one by one, in pauses
// towards the end of the depth. The last pauses fetch nothing, which gives the last row time to arrive.
constexpr bool can_pause(Index rows, Index vectors) { return rows > kMostStreamingRows && vectors > 2; }
constexpr Index kIdlePauses = 2;

// An even number, or 0 if the product is too shallow for pauses to pay.
HWY_INLINE Index steps_between_pauses(Index depth, Index rows) {
  constexpr Index kFewest = 4;
  constexpr Index kMost = 16;
  const Index pauses = rows + kIdlePauses;
  return depth < kFewest * pauses ? 0 : depth >= kMost * pauses ? kMost : depth / pauses / 2 * 2;
}

// Memory that the inner loop fetches as it goes.
struct Stream {
  const char* next;
  Index step;  // Bytes for every two steps of the depth.
};

// Consecutive tiles of one height, in one product of a series. Row i of `initial`, `residual` and `c` belongs to the
// product's row `base` + i.
struct TileRun {
  Index base;
  Index first;
  Index end;
  const float* a;
  const float* panel;
  ConstRows initial;
  ConstRows residual;
  Rows c;
  Stream upcoming;
  Stream later;
  Index pause_steps = 0;  // If not 0, a tile fetches a row of its `c` and `residual` after every so many steps.
};

template <bool kIsBare, int kRows>
HWY_INLINE void point_at_rows(const PanelProduct& product, Index first_row, const TileRun& run,
                              const float* (&a)[kRows]) {
  if (!kIsBare && product.row_offsets != nullptr) {
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row) a[row] = run.a + product.row_offsets[first_row + row];
  } else {
    TINDRA_UNROLL
    for (int row = 0; row < kRows; ++row)
      a[row] = row == 0 ? run.a + first_row * product.a.pitch : a[row - 1] + product.a.pitch;
  }
}

#if HWY_TARGET == HWY_AVX2
// Columns that fill at most half a vector leave room in it for two steps of the depth, in its even and its odd lanes.
template <int kRows>
HWY_INLINE void add_paired_products(const PanelProduct& product, Index first_row, TileRun& run, Vec (&sums)[kRows]) {
  const float* a[kRows];
  point_at_rows<false>(product, first_row, run, a);
  Vec pairs[kRows];
  TINDRA_UNROLL
  for (Vec& pair : pairs) pair = zero();
  const float* b = run.panel;
  Stream upcoming = run.upcoming;
  Stream later = run.later;
  for (const Index start : product.segments) {
    for (Index k = start; k != start + product.depth; k += 2, b += 2 * kLanes) {
      __builtin_prefetch(std::exchange(upcoming.next, upcoming.next + upcoming.step), 0, 2);
      __builtin_prefetch(std::exchange(later.next, later.next + later.step), 0, 2);
      const Vec even = load(b);
      const Vec odd = load(b + kLanes);
      const Vec columns =
          hn::ConcatLowerLower(Tag(), hn::InterleaveUpper(Tag(), even, odd), hn::InterleaveLower(Tag(), even, odd));
      TINDRA_UNROLL
      for (int row = 0; row < kRows; ++row) {
        double two_floats = 0;
        std::memcpy(&two_floats, a[row] + k, sizeof two_floats);
        const Vec factors = hn::BitCast(Tag(), hn::Set(hn::Repartition<double, Tag>(), two_floats));
        pairs[row] = hn::MulAdd(factors, columns, pairs[row]);
      }
    }
  }
  run.upcoming = upcoming;
  run.later = later;
  TINDRA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Vec both = hn::Add(pairs[row], hn::Shuffle2301(pairs[row]));
    sums[row] = hn::Add(sums[row], hn::ConcatEven(Tag(), both, both));
  }
}
#endif

template <int kRows, int kVectors>
HWY_INLINE void prefetch_rows(ConstRows block, Index columns) {
  TINDRA_UNROLL
  for (int row = 0; row < kRows; ++row, block.data += block.pitch) {
    // Where a row straddles lines, its start is in the one that the panel before has fetched.
    TINDRA_UNROLL
    for (Index back = 1; back <= kVectors * kLanes; back += kCacheLine / Index{sizeof(float)})
      __builtin_prefetch(block.data + columns - back);
  }
}

// The lines that a tile writes, or reads only at its end, would otherwise miss one after another.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_ends(const PanelProduct& product, const TileRun& run, Index first) {
  if (run.residual.data != nullptr)
    prefetch_rows<kRows, kVectors>({run.residual.row(first), run.residual.pitch}, product.columns);
  if (product.writes_cold_memory) prefetch_rows<kRows, kVectors>({run.c.row(first), run.c.pitch}, product.columns);
}

template <int kRows, int kVectors, bool kIsBare = false>
HWY_INLINE void add_products(const PanelProduct& product, Index first_row, TileRun& run,
                             Vec (&sums)[kRows * kVectors]) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kVectors == 1) {
    constexpr Index kShallowestPaired = 16;
    if (product.columns <= kLanes / 2 && product.depth % 2 == 0 && product.depth >= kShallowestPaired)
      return add_paired_products(product, first_row, run, sums);
  }
#endif
  const float* a[kRows];
  point_at_rows<kIsBare>(product, first_row, run, a);
  const float* b = run.panel;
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
        sums[row * kVectors + v] = hn::MulAdd(factor, columns[v], sums[row * kVectors + v]);
    }
  };
  const auto all_steps = [&](auto pauses, auto... streams) TINDRA_INLINE_LAMBDA {
    for (const Index& start : kIsBare ? std::span(kOneSegment) : product.segments) {
      Index k = start;
      if (!kIsBare && product.depth % 2 != 0) step(k++);
      const Index end = start + product.depth;
      const Index pause = pauses && &start == &product.segments.back() ? run.pause_steps : 0;
      for (Index stop = end - (kRows + kIdlePauses) * pause, row = 0;; stop += pause, ++row) {
        for (; k != stop; k += 2) {
          (__builtin_prefetch(streams.next, 0, 2), ...);
          step(k);
          ((streams.next = opaque(streams.next) + streams.step), ...);
          step(k + 1);
        }
        if (stop == end) break;
        if (row < kRows) prefetch_ends<1, kVectors>(product, run, first_row - run.base + row);
      }
    }
    return std::array<const char*, 2>{streams.next...};
  };
  // A stream with nothing to fetch still takes issue slots, which are scarce when another thread shares the core.
  const auto all_steps_with_streams = [&](auto pauses) TINDRA_INLINE_LAMBDA {
    if (run.later.step != 0) {
      const auto [upcoming, later] = all_steps(pauses, run.upcoming, run.later);
      run.upcoming.next = upcoming;
      run.later.next = later;
    } else {
      run.upcoming.next = all_steps(pauses, run.upcoming)[0];
    }
  };
  if constexpr (!kCanPrefetch) {
    // One step a turn: for WebAssembly, LLVM would interleave two, and leave V8 too few registers for the sums.
    for (const Index start : product.segments) {
      for (auto k = static_cast<int>(start), end = static_cast<int>(start + product.depth); k != end; ++k) step(k);
    }
  } else if constexpr (kRows <= kMostStreamingRows) {
    all_steps(std::false_type());
  } else if (!kIsBare && can_pause(kRows, kVectors) && run.pause_steps != 0) {
    all_steps_with_streams(std::true_type());
  } else {
    all_steps_with_streams(std::false_type());
  }
}

// The loop over tiles is in here because a shallow product is over in the time that a call takes.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const PanelProduct& product, TileRun& run) {
  const Index last_lanes = product.columns - (kVectors - 1) * kLanes;
  const auto for_each_sum = [&](auto rows, const auto& visit) TINDRA_INLINE_LAMBDA {
    const auto each_row = [&](auto lanes) TINDRA_INLINE_LAMBDA {
      TINDRA_UNROLL
      for (int i = 0; i < kRows * kVectors; i += kVectors, rows.data += rows.pitch) {
        TINDRA_UNROLL
        for (int v = 0; v < kVectors - 1; ++v) visit(i + v, rows.data + v * kLanes, AllLanes());
        visit(i + kVectors - 1, rows.data + (kVectors - 1) * kLanes, lanes);
      }
    };
    if constexpr (kHasMasks) {
      if (HWY_UNLIKELY(last_lanes != kLanes)) return each_row(last_lanes);
    }
    each_row(AllLanes());
  };
  for (Index first = run.first; first < run.end; first += kRows) {
    const bool has_residual = run.residual.data != nullptr;
    const Index ahead = std::min(first + kRows, run.end - kRows);
    if (!can_pause(kRows, kVectors) || run.pause_steps == 0) prefetch_ends<kRows, kVectors>(product, run, ahead);

    Vec sums[kRows * kVectors];
    for_each_sum(ConstRows{run.initial.row(first), run.initial.pitch},
                 [&](int i, const float* at, auto lanes) TINDRA_INLINE_LAMBDA { sums[i] = load(at, lanes); });
    add_products<kRows, kVectors>(product, run.base + first, run, sums);
    if (product.row_factors != nullptr) {
      TINDRA_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i] = hn::Mul(sums[i], splat(product.row_factors[run.base + first + i / kVectors]));
    }
    if (has_residual) {
      for_each_sum(run.residual.from(first), [&](int i, const float* at, auto lanes)
                                                 TINDRA_INLINE_LAMBDA { sums[i] = hn::Add(sums[i], load(at, lanes)); });
    }
    activate_in_registers(product.epilogue.activation, sums);
    for_each_sum(Rows{run.c.row(first), run.c.pitch},
                 [&](int i, float* at, auto lanes) TINDRA_INLINE_LAMBDA { store(sums[i], at, lanes); });
  }
}

// Without an epilogue or a partial vector, and over one segment of even depth: most of Winograd's and attention's
// products, which are so shallow that merely asking about those things would add a tenth.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_bare_tiles(const PanelProduct& product, TileRun& run) {
  for (Index first = run.first; first < run.end; first += kRows) {
    Vec sums[kRows * kVectors];
    TINDRA_UNROLL
    for (Vec& sum : sums) sum = zero();
    add_products<kRows, kVectors, true>(product, first, run, sums);
    const Index pitch = run.c.pitch;
    float* c = run.c.row(first);
    TINDRA_UNROLL
    for (int i = 0; i < kRows * kVectors; i += kVectors, c += pitch) {
      TINDRA_UNROLL
      for (int v = 0; v < kVectors; ++v) store(sums[i + v], c + v * kLanes);
    }
  }
}

HWY_INLINE bool is_bare(const PanelProduct& product) {
  const Epilogue& epilogue = product.epilogue;
  return epilogue.bias == nullptr && epilogue.residual.data == nullptr &&
         epilogue.activation.op == UnaryOp::kIdentity && !product.accumulate && !product.writes_cold_memory &&
         product.columns % kLanes == 0 && product.row_factors == nullptr && product.row_offsets == nullptr &&
         product.segments.data() == kOneSegment && product.depth % 2 == 0;
}

using TileKernel = void (*)(const PanelProduct&, TileRun&);
using TileKernels = std::span<const TileKernel>;  // By height.

template <bool kIsBare, int kRows, int kVectors>
constexpr TileKernel tile_kernel() {
  if constexpr (kIsBare && kVectors > 1) {
    return multiply_bare_tiles<kRows, kVectors>;
  } else {
    return multiply_tiles<kRows, kVectors>;
  }
}

template <bool kIsBare, int kVectors>
constexpr auto kByHeight = []<int... kIndices>(std::integer_sequence<int, kIndices...> /*rows*/) {
  return std::array{tile_kernel<kIsBare, kIndices + 1, kVectors>()...};
}(std::make_integer_sequence<int, kTallest[kVectors - 1]>());

template <bool kIsBare, int... kIndices>
constexpr auto kernels_by_width(std::integer_sequence<int, kIndices...> /*vectors*/) {
  return std::array{TileKernels(kByHeight<kIsBare, kIndices + 1>)...};
}

// Tiles of nearly equal height: a lone last row would leave the multipliers waiting on their own latency.
class Tiling {
 public:
  Tiling(TileKernels by_height, Index rows)
      : by_height_(by_height.data()), rows_(rows), height_(std::ssize(by_height)) {
    tiles_ = height_ == kTileRows ? ceil_div(rows, Index{kTileRows}) : ceil_div(rows, height_);  // Division is slow.
    while ((height_ - 1) * tiles_ >= rows) --height_;
    tall_rows_ = (rows - (height_ - 1) * tiles_) * height_;
  }

  Index tiles() const { return tiles_; }

  HWY_INLINE void multiply(const PanelProduct& product, TileRun& run) const {
    run.first = 0;
    run.end = tall_rows_;
    by_height_[height_ - 1](product, run);
    if (tall_rows_ == rows_) return;
    run.first = std::exchange(run.end, rows_);
    by_height_[height_ - 2](product, run);
  }

 private:
  const TileKernel* by_height_;
  Index rows_;
  Index height_;
  Index tiles_;
  Index tall_rows_;
};

// A panel that ends in a partial vector works on padded copies, which keeps every mask out of the tile kernels.
HWY_NOINLINE void multiply_padded(TileKernels by_height, const PanelProduct& product, TileRun run) {
  constexpr Index kMostRows = Index{12} * kTileRows;
  constexpr Index kPitch = kWidestPanel * kLanes;
  HWY_ALIGN float sums[kMostRows * kPitch];
  HWY_ALIGN float initial[kMostRows * kPitch];
  HWY_ALIGN float residual[kMostRows * kPitch];
  const Index columns = product.columns;
  const TileRun whole = run;
  run.c = {sums, kPitch};
  for (; run.base < product.rows; run.base += kMostRows) {
    const Index rows = std::min(kMostRows, product.rows - run.base);
    const auto padded = [&](ConstRows from, float* to) TINDRA_INLINE_LAMBDA {
      if (from.data == nullptr) return from;
      copy_rows(from.from(run.base), {to, kPitch}, from.pitch == 0 ? 1 : rows, columns, round_up(columns, kLanes));
      return ConstRows{to, from.pitch == 0 ? 0 : kPitch};
    };
    run.initial = padded(whole.initial, initial);
    run.residual = padded(whole.residual, residual);
    Tiling(by_height, rows).multiply(product, run);
    copy_rows(run.c, whole.c.from(run.base), rows, columns, columns);
  }
}

}  // namespace

void multiply_panel(const PanelProduct& product) {
  constexpr auto kWidths = std::make_integer_sequence<int, kWidestPanel>();
  static constexpr std::array kKernels = {kernels_by_width<false>(kWidths), kernels_by_width<true>(kWidths)};
  HWY_ALIGN static constexpr float kZeros[kWidestPanel * kLanes] = {};
  if (product.rows == 0 || product.columns == 0 || product.series.count == 0) return;
  const TileKernels by_height = kKernels[is_bare(product) ? 1 : 0][(product.columns - 1) / kLanes];
  const Epilogue& epilogue = product.epilogue;
  const Tiling tiling(by_height, product.rows);
  const Series series = product.series;
  const Index prefetches = tiling.tiles() * (product.depth / 2) * std::ssize(product.segments);
  const float share = 1 / static_cast<float>(prefetches + 1);
  const auto stream_of = [&](const Upcoming& memory, float part) TINDRA_INLINE_LAMBDA {
    if (memory.bytes <= 0) return Stream{reinterpret_cast<const char*>(kZeros), 0};
    return Stream{static_cast<const char*>(memory.data),
                  std::min(static_cast<Index>(static_cast<float>(memory.bytes) * part) + 1, kCacheLine)};
  };
  const Index per_product = series.count == 1 ? product.upcoming.bytes : product.upcoming.bytes / series.count;
  // Few rows are over before one stream could fetch the next panel, so then the second one takes its latter half.
  const bool has_two_halves = product.later == nullptr && per_product > prefetches * kCacheLine;
  const Index first_half = has_two_halves ? per_product / 2 : per_product;
  const Stream upcoming = stream_of({product.upcoming.data, first_half}, share);
  TileRun run{
      0,
      0,
      0,
      product.a.data,
      product.panel,
      product.accumulate ? ConstRows(product.c) : ConstRows{epilogue.bias != nullptr ? epilogue.bias : kZeros, 0},
      epilogue.residual,
      product.c,
      upcoming,
      stream_of({}, 0)};
  if (can_pause(kTileRows, kWidestPanel) && (product.writes_cold_memory || epilogue.residual.data != nullptr))
    run.pause_steps = steps_between_pauses(product.depth, std::ssize(by_height));
  for (Index i = 1;; ++i) {
    if (kCanPrefetch && product.later != nullptr) run.later = stream_of(product.later->next_share(), share);
    if (has_two_halves) run.later = {run.upcoming.next + first_half, upcoming.step};
    if (kHasMasks || product.columns % kLanes == 0) {
      tiling.multiply(product, run);
    } else {
      multiply_padded(by_height, product, run);
    }
    if (i == series.count) break;
    run.a += series.a_step;
    run.panel += series.panel_step;
    if (run.initial.data != kZeros) run.initial.data += product.columns;
    if (run.residual.data != nullptr) run.residual.data += product.columns;
    run.c.data += product.columns;
    if (per_product > 0) run.upcoming.next = upcoming.next + i * per_product;
  }
  if (!epilogue.activation.is_cheap())
    kernels::apply_unary(epilogue.activation, product.c, product.c, product.rows, product.columns * series.count);
}

double exercise_multiply_add(Index rounds) {
  constexpr int kChains = 2 * kTileRows;
  volatile float unknown = 0.5F;
  const Vec factor = splat(unknown);
  Vec sums[kChains];
  for (Vec& sum : sums) sum = splat(unknown);
  for (Index round = 0; round < rounds; ++round) {
    TINDRA_UNROLL
    for (Vec& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  TINDRA_UNROLL
  for (const Vec& sum : sums) unknown = sum_of(sum);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

TileShape tile_shape() { return {kLanes, kTileRows, kWidestPanel * kLanes}; }

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void multiply_panel(const PanelProduct& product) { TINDRA_DISPATCH(multiply_panel)(product); }
double exercise_multiply_add(Index rounds) { return TINDRA_DISPATCH(exercise_multiply_add)(rounds); }
TileShape tile_shape() { return TINDRA_DISPATCH(tile_shape)(); }

}  // namespace tindra::kernels
#endif
