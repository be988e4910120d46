// Bytes in the lanes of an IntVec, and the instructions that multiply them, which Highway lacks.

#if defined(TINDRA_KERNELS_BYTE_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TINDRA_KERNELS_BYTE_DOTS_INL
#undef TINDRA_KERNELS_BYTE_DOTS_INL
#else
#define TINDRA_KERNELS_BYTE_DOTS_INL
#endif

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

// What this target can be compiled with. The processor may still lack it.
inline constexpr bool kMayHaveBytePairs = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4;
inline constexpr bool kMayHaveByteQuads = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64;
#ifdef __wasm_relaxed_simd__
inline constexpr bool kHasRelaxedDot = true;
#else
inline constexpr bool kHasRelaxedDot = false;
#endif
inline constexpr bool kMayHaveSignedQuads = HWY_ARCH_ARM_A64 || kHasRelaxedDot;

HWY_INLINE IntVec splat_int(std::int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE IntVec load_words(const void* from) { return as_ints(load(static_cast<const float*>(from))); }
HWY_INLINE void store_words(IntVec words, void* to) { store(as_floats(words), static_cast<float*>(to)); }

// The first `count` words of activations, which may start at any byte. The others are zero.
template <class Lanes>
HWY_INLINE IntVec load_unaligned_words(const std::uint8_t* from, Lanes count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return as_ints(load(reinterpret_cast<const float*>(from), count));
#else
  float words[kLanes] = {};
  std::memcpy(words, from, count * sizeof(float));
  return load_words(words);
#endif
}

// One unsigned byte for each lane. Those past `count` are zero.
template <class Lanes>
HWY_INLINE IntVec load_bytes(const std::uint8_t* from, Lanes count) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  if (count == kLanes) return hn::PromoteTo(IntTag(), hn::LoadU(bytes, from));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(IntTag(), hn::MaskedLoad(hn::FirstN(bytes, count), bytes, from));
#else
  std::uint8_t part[kLanes] = {};
  for (Index i = 0; i < std::min<Index>(count, kLanes); ++i) part[i] = from[i];
  return hn::PromoteTo(IntTag(), hn::LoadU(bytes, part));
#endif
}

// The lanes must be from 0 to 255.
template <class Lanes>
HWY_INLINE void store_bytes(IntVec values, std::uint8_t* to, Lanes count) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const hn::Vec<decltype(bytes)> narrow{_mm512_cvtepi32_epi8(values.raw)};
  count == kLanes ? hn::StoreU(narrow, bytes, to) : hn::BlendedStore(narrow, hn::FirstN(bytes, count), bytes, to);
#else
  if (count == kLanes) return hn::StoreU(hn::DemoteTo(bytes, values), bytes, to);
  std::uint8_t part[kLanes];
  hn::StoreU(hn::DemoteTo(bytes, values), bytes, part);
  for (Index i = 0; i < std::min<Index>(count, kLanes); ++i) to[i] = part[i];
#endif
}

// As assembly, or GCC regroups the additions of a loop and runs out of registers, or else copies every sum.
HWY_INLINE IntVec add_in_place(IntVec sums, IntVec addend) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(addend.raw));
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4
  asm("paddd %1, %0" : "+x"(sums.raw) : "x"(addend.raw));
#else
  sums = hn::Add(sums, addend);
#endif
  return sums;
}

// Multiplies unsigned by signed bytes, and adds each two neighbours in 16 bits, where they saturate.
template <class Words>
HWY_INLINE Words byte_pairs(Words unsigned_bytes, [[maybe_unused]] Words signed_bytes) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4
  return {_mm_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
#else
  return unsigned_bytes;  // Not kMayHaveBytePairs.
#endif
}

// Adds those to 16-bit sums, which they must not overflow.
template <class Words>
HWY_INLINE Words add_byte_pairs(Words unsigned_bytes, Words signed_bytes, Words sums) {
  const hn::Repartition<std::int16_t, hn::DFromV<Words>> halves;
  auto total = hn::Add(hn::BitCast(halves, sums), hn::BitCast(halves, byte_pairs(unsigned_bytes, signed_bytes)));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  asm("" : "+v"(total.raw));  // Or the compiler regroups the additions, and runs out of registers.
#endif
  return hn::BitCast(IntTag(), total);
}

// Each lane is two signed 16-bit integers, whose two products are added.
HWY_INLINE IntVec pair_products(IntVec a, IntVec b) {
#if HWY_TARGET == HWY_SCALAR
  const auto high = [](IntVec word) { return hn::ShiftRight<16>(word); };
  const auto low = [&](IntVec word) { return high(hn::ShiftLeft<16>(word)); };
  return hn::Add(hn::Mul(low(a), low(b)), hn::Mul(high(a), high(b)));
#else
  const hn::Repartition<std::int16_t, Tag> halves;
  IntVec second = hn::Zero(IntTag());
  const IntVec first = hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(halves, a), hn::BitCast(halves, b),
                                                     hn::Zero(IntTag()), second);
  return hn::RearrangeToOddPlusEven(first, second);
#endif
}

HWY_INLINE IntVec sum_of_halves(IntVec words) { return pair_products(words, splat_int(0x00010001)); }

// The next two are assembly, since each intrinsic would need a whole further target compiled for its sake.

HWY_INLINE IntVec add_byte_quads([[maybe_unused]] IntVec unsigned_bytes, [[maybe_unused]] IntVec signed_bytes,
                                 IntVec sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#elif HWY_ARCH_ARM_A64
  asm(".arch armv8.2-a+dotprod+i8mm\nusdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(unsigned_bytes.raw), "w"(signed_bytes.raw));
#endif
  return sums;
}

// WebAssembly leaves it to the browser whether `a` is signed, and whether pairs saturate. On x86 it is unsigned and
// they may, and on Arm it is signed. A format's check finds out which.
HWY_INLINE IntVec add_signed_quads([[maybe_unused]] IntVec a, [[maybe_unused]] IntVec signed_bytes, IntVec sums) {
#if HWY_ARCH_ARM_A64
  asm(".arch armv8.2-a+dotprod+i8mm\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(signed_bytes.raw));
#elif defined(__wasm_relaxed_simd__)
  sums.raw = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(signed_bytes.raw, a.raw, sums.raw);
#endif
  return sums;
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
