#include "kernels/simd/byte_rows.hpp"

#include <utility>

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/byte_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Two permutations of 128 bytes each cover a table. Without them, a byte at a time is about as fast as anything.
HWY_NOINLINE void look_up_by_permutations(const std::uint8_t* table, ConstByteRows in, ByteRows out, Index rows,
                                          Index columns) {
  const hn::Full512<std::uint8_t> bytes;
  constexpr Index kBytes = 64;
  const hn::Vec<decltype(bytes)> parts[] = {hn::LoadU(bytes, table), hn::LoadU(bytes, table + kBytes),
                                            hn::LoadU(bytes, table + 2 * kBytes), hn::LoadU(bytes, table + 3 * kBytes)};
  for (Index row = 0; row < rows; ++row) {
    for (Index at = 0; at < columns; at += kBytes) {
      const auto wanted = hn::FirstN(bytes, std::min(columns - at, kBytes));
      const auto indices = hn::MaskedLoad(wanted, bytes, in.row(row) + at);
      auto low = indices;
      auto high = indices;
      asm("vpermi2b %2, %1, %0" : "+v"(low.raw) : "v"(parts[0].raw), "v"(parts[1].raw));
      asm("vpermi2b %2, %1, %0" : "+v"(high.raw) : "v"(parts[2].raw), "v"(parts[3].raw));
      hn::BlendedStore(hn::IfThenElse(hn::TestBit(indices, hn::Set(bytes, 128)), high, low), wanted, bytes,
                       out.row(row) + at);
    }
  }
}
#endif

// Takes as many channels from `at` on as fill vectors of that width, and returns where the rest start.
template <class ByteTag>
HWY_INLINE Index pool_channels(ByteTag bytes, const ByteWindowRow& row, Index at) {
  constexpr auto kBytes = static_cast<Index>(hn::MaxLanes(ByteTag()));
  const Index end = at + (row.channels - at) / kBytes * kBytes;
  const auto flip = hn::Set(bytes, row.is_signed ? 128 : 0);
  const Index step = row.width.dilation * row.pitch;
  for (Index x = row.first; x < row.end && at < end; ++x) {
    const auto [first_tap, end_tap] = row.width.taps_inside(x);
    const Index offset = row.width.source(x, first_tap) * row.pitch;
    for (Index channel = at; channel < end; channel += kBytes) {
      auto largest = hn::Zero(bytes);
      for (const std::uint8_t* line : row.lines) {
        for (Index tap = 0; tap < end_tap - first_tap; ++tap)
          largest = hn::Max(largest, hn::Xor(hn::LoadU(bytes, line + offset + tap * step + channel), flip));
      }
      hn::StoreU(hn::Xor(largest, flip), bytes, row.out.row(x) + channel);
    }
  }
  return end;
}

}  // namespace

void copy_as_unsigned(ConstByteRows in, bool is_signed, ByteRows out, Index rows, Index columns) {
  if (in.pitch == columns && out.pitch == columns) columns *= std::exchange(rows, 1);
  const hn::ScalableTag<std::uint8_t> bytes;
  constexpr auto kBytes = static_cast<Index>(hn::MaxLanes(hn::ScalableTag<std::uint8_t>()));
  const std::uint8_t flip = is_signed ? 128 : 0;
  for (; rows > 0; --rows, in.data += in.pitch, out.data += out.pitch) {
    for (Index at = 0; columns < kBytes && at < columns; ++at) out.data[at] = in.data[at] ^ flip;
    for (Index start = 0; columns >= kBytes && start < columns; start += kBytes) {
      const Index at = std::min(start, columns - kBytes);  // The last vector overlaps the one before it.
      hn::StoreU(hn::Xor(hn::LoadU(bytes, in.data + at), hn::Set(bytes, flip)), bytes, out.data + at);
    }
  }
}

void look_up_bytes(const std::uint8_t* table, ConstByteRows in, ByteRows out, Index rows, Index columns) {
  if (in.pitch == columns && out.pitch == columns) columns *= std::exchange(rows, 1);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (has_feature(CpuFeature::kAvx512Vbmi)) return look_up_by_permutations(table, in, out, rows, columns);
#endif
  for (; rows > 0; --rows, in.data += in.pitch, out.data += out.pitch) {
#pragma GCC unroll 8
    for (Index at = 0; at < columns; ++at) out.data[at] = table[in.data[at]];
  }
}

void max_pool_byte_row(const ByteWindowRow& given) {
  const ByteWindowRow row = given;  // A store of bytes could otherwise change it.
  Index done = 0;
  if constexpr (kLanes > 4) done = pool_channels(hn::ScalableTag<std::uint8_t>(), row, done);
  done = pool_channels(hn::CappedTag<std::uint8_t, 16>(), row, done);
  pool_channels(hn::CappedTag<std::uint8_t, 1>(), row, done);
}

void mean_of_byte_columns(ConstByteRows in, const ByteGrid& grid, Index rows, Index columns, float* means) {
  if (rows == 0) std::fill_n(means, columns, std::numeric_limits<float>::quiet_NaN());
  constexpr Index kMostRows = Index{1} << 22U;  // Their sum fits in an int32.
  const Vec factor = splat(grid.scale / static_cast<float>(rows));
  const auto bundle = [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
    for (Index first = 0; first < rows; first += kMostRows) {
      const Index count = std::min(kMostRows, rows - first);
      IntVec sums[kCount];
      TINDRA_UNROLL
      for (IntVec& sum : sums) sum = splat_int(-grid.unsigned_zero() * static_cast<std::int32_t>(count));
      for (Index row = first; row < first + count; ++row) {
        TINDRA_UNROLL
        for (int i = 0; i < kCount; ++i)
          sums[i] = hn::Add(sums[i], hn::Xor(load_bytes(in.row(row) + at + i * kLanes, lanes), splat_int(grid.flip())));
      }
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) {
        float* const to = means + at + i * kLanes;
        store(hn::MulAdd(hn::ConvertTo(Tag(), sums[i]), factor, first == 0 ? zero() : load(to, lanes)), to, lanes);
      }
    }
  };
  for_each_bundle(columns, bundle);
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void copy_as_unsigned(ConstByteRows in, bool is_signed, ByteRows out, Index rows, Index columns) {
  TINDRA_DISPATCH(copy_as_unsigned)(in, is_signed, out, rows, columns);
}

void look_up_bytes(const std::uint8_t* table, ConstByteRows in, ByteRows out, Index rows, Index columns) {
  TINDRA_DISPATCH(look_up_bytes)(table, in, out, rows, columns);
}

void max_pool_byte_row(const ByteWindowRow& row) { TINDRA_DISPATCH(max_pool_byte_row)(row); }

void mean_of_byte_columns(ConstByteRows in, const ByteGrid& grid, Index rows, Index columns, float* means) {
  TINDRA_DISPATCH(mean_of_byte_columns)(in, grid, rows, columns, means);
}

}  // namespace tindra::kernels
#endif
