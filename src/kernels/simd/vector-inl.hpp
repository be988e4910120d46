// The float vector of the instruction set being compiled, and loops that never touch memory past their end.

#if defined(TINDRA_KERNELS_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TINDRA_KERNELS_VECTOR_INL
#undef TINDRA_KERNELS_VECTOR_INL
#else
#define TINDRA_KERNELS_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "kernels/epilogue.hpp"

#ifdef __wasm_relaxed_simd__
// Highway multiplies and then adds on WebAssembly. These overloads are preferred to its templates.
namespace hwy::HWY_NAMESPACE {
HWY_INLINE Vec128<float> MulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}
HWY_INLINE Vec128<float> NegMulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}
}  // namespace hwy::HWY_NAMESPACE
#endif

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, kMaxLanes>;
using Vec = hn::Vec<Tag>;
inline constexpr Index kLanes = hn::MaxLanes(Tag());

// The vectors in a row of a whole panel of float32 weights.
inline constexpr int kWidestPanel = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 ? 4 : 2;

using IntTag = hn::RebindToSigned<Tag>;
using IntVec = hn::Vec<IntTag>;
HWY_INLINE IntVec as_ints(Vec bits) { return hn::BitCast(IntTag(), bits); }
HWY_INLINE Vec as_floats(IntVec bits) { return hn::BitCast(Tag(), bits); }

// A count of lanes that is known at compile time to be all of them.
using AllLanes = std::integral_constant<Index, kLanes>;

HWY_INLINE Vec splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec zero() { return hn::Zero(Tag()); }
HWY_INLINE Vec load(const float* from, AllLanes /*count*/ = {}) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vec value, float* to, AllLanes /*count*/ = {}) { hn::StoreU(value, Tag(), to); }

// The first `count` lanes; the others are zero.
#if HWY_ARCH_WASM
// Without masks these take several branches, whose copies in unrolled loops would be a quarter of the kernels' code.
// Browsers inline them where they are hot.
inline HWY_NOINLINE Vec load(const float* from, Index count) {
  if (count >= kLanes) return load(from);
  if (count < 2) return count == 1 ? Vec{wasm_v128_load32_zero(from)} : zero();
  const v128_t pair = wasm_v128_load64_zero(from);
  return Vec{count == 2 ? pair : wasm_v128_load32_lane(from + 2, pair, 2)};
}

inline HWY_NOINLINE void store(Vec value, float* to, Index count) {
  if (count >= kLanes) return store(value, to);
  if (count == 1) wasm_v128_store32_lane(to, value.raw, 0);
  if (count >= 2) wasm_v128_store64_lane(to, value.raw, 0);
  if (count == 3) wasm_v128_store32_lane(to + 2, value.raw, 2);
}
#else
HWY_INLINE Vec load(const float* from, Index count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return load(lanes);
#endif
}

HWY_INLINE void store(Vec value, float* to, Index count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#else
  // In halving pieces, as AVX2's masked store takes dozens of cycles on AMD.
  float lanes[kLanes];
  store(value, lanes);
  Index done = 0;
  TINDRA_UNROLL
  for (Index piece = kLanes; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
#endif
}
#endif

// The same pointer, with its origin hidden from GCC. It would otherwise work out every address of an unrolled loop
// beforehand, and then keep them all on the stack.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
#if !defined(__clang__)
  asm("" : "+r"(pointer));
#endif
  return pointer;
}

// The same vector, held in a register. GCC would otherwise load it again for each use, and loads are scarce.
HWY_INLINE Vec held(Vec value) {
#if !defined(__clang__) && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
  return value;
}

HWY_INLINE bool is_inside(Index position, Index size) {
  return static_cast<std::uint64_t>(position) < static_cast<std::uint64_t>(size);
}

// Calls body(start, lanes) for each vector of `count` floats, with AllLanes for all but a partial last one.
template <class Body>
HWY_INLINE void for_each_vector(Index count, const Body& body) {
  Index start = 0;
  for (; start + kLanes <= count; start += kLanes) body(start, AllLanes());
  if (start < count) body(start, count - start);
}

// The same as body(start, vectors, lanes), where `vectors` is a constant: four while that many are left, and then one.
template <class Body>
HWY_INLINE void for_each_bundle(Index count, const Body& body) {
  Index done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) body(done, std::integral_constant<int, 4>(), AllLanes());
  for_each_vector(count - done, [&](Index at, auto lanes)
                                    TINDRA_INLINE_LAMBDA { body(done + at, std::integral_constant<int, 1>(), lanes); });
}

// `value` in the first lanes and `filler` in the rest.
HWY_INLINE Vec first_or(Vec value, AllLanes /*count*/, Vec /*filler*/) { return value; }
HWY_INLINE Vec first_or(Vec value, Index count, Vec filler) {
  return hn::IfThenElse(hn::FirstN(Tag(), count), value, filler);
}

HWY_INLINE float sum_of(Vec value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

// The larger of a magnitude and the value's. The bits of magnitudes order as integers do, which compare in less time.
HWY_INLINE Vec larger_magnitude(Vec magnitude, Vec value) {
  return as_floats(hn::Max(as_ints(magnitude), as_ints(hn::Abs(value))));
}

HWY_INLINE float largest_of(Vec value) { return hn::GetLane(hn::MaxOfLanes(Tag(), value)); }

// max(value, bound) and min(value, bound) in which a NaN `value` stays NaN. x86 returns its second operand then.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
HWY_INLINE Vec at_least(Vec value, Vec bound) { return hn::Max(bound, value); }
HWY_INLINE Vec at_most(Vec value, Vec bound) { return hn::Min(bound, value); }
#elif HWY_ARCH_WASM
HWY_INLINE Vec at_least(Vec value, Vec bound) { return Vec{wasm_f32x4_pmax(value.raw, bound.raw)}; }
HWY_INLINE Vec at_most(Vec value, Vec bound) { return Vec{wasm_f32x4_pmin(value.raw, bound.raw)}; }
#else
HWY_INLINE Vec at_least(Vec value, Vec bound) { return hn::IfThenElse(hn::Lt(value, bound), bound, value); }
HWY_INLINE Vec at_most(Vec value, Vec bound) { return hn::IfThenElse(hn::Gt(value, bound), bound, value); }
#endif

// NaN if either is.
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

HWY_INLINE Vec leak(Vec value, Vec slope) {
  return hn::IfThenElse(hn::Lt(value, zero()), hn::Mul(value, slope), value);
}

// Applies an activation that is_cheap() to values that are still in registers; any other is left for later.
template <int kCount>
HWY_INLINE void activate_in_registers(const Unary& activation, Vec (&values)[kCount]) {
  if (activation.op == UnaryOp::kClip) {
    const Vec lowest = splat(activation.alpha);
    TINDRA_UNROLL
    for (Vec& value : values) value = at_least(value, lowest);
    if (activation.beta == kInfinity) return;
    const Vec highest = splat(activation.beta);
    TINDRA_UNROLL
    for (Vec& value : values) value = at_most(value, highest);
  } else if (activation.op == UnaryOp::kLeakyRelu) {
    const Vec slope = splat(activation.alpha);
    TINDRA_UNROLL
    for (Vec& value : values) value = leak(value, slope);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
