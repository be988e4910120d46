// These are plain loops, which the compiler vectorises for each instruction set: see cmake/Sources.cmake.

#include "kernels/simd/typed_rows.hpp"

#include <bit>
#include <functional>
#include <numbers>

#include "base/error.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/targets.hpp"
#include "tensor/convert.hpp"
#include "tensor/half.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/typed_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/halves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

using Flag = std::uint8_t;  // A boolean, of which any byte but zero is true.

template <class Out, class In, Out (*kFunction)(In)>
void map_row(void* out, const void* a, const void* /*b*/, const void* /*c*/, Index count) {
  TINDRA_INDEPENDENT
  for (Index i = 0; i < count; ++i) static_cast<Out*>(out)[i] = kFunction(static_cast<const In*>(a)[i]);
}

template <class Out, class In, Out (*kFunction)(In, In)>
void zip_rows(void* out, const void* a, const void* b, const void* /*c*/, Index count) {
  TINDRA_INDEPENDENT
  for (Index i = 0; i < count; ++i)
    static_cast<Out*>(out)[i] = kFunction(static_cast<const In*>(a)[i], static_cast<const In*>(b)[i]);
}

template <class T>
void select_rows(void* out, const void* a, const void* b, const void* c, Index count) {
  TINDRA_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    // By masks, since a branch on data would be mispredicted.
    const auto mask = static_cast<T>(T{0} - (static_cast<const Flag*>(a)[i] != 0 ? 1 : 0));
    static_cast<T*>(out)[i] = (static_cast<const T*>(b)[i] & mask) | (static_cast<const T*>(c)[i] & ~mask);
  }
}

template <class Out, class In, class Operator>
HWY_INLINE Out operate(In a, In b) {
  return static_cast<Out>(Operator()(a, b));
}

template <class T, class Operator>
constexpr RowFunction kArithmetic = zip_rows<T, T, operate<T, T, Operator>>;
template <class T, class Operator>
constexpr RowFunction kComparison = zip_rows<Flag, T, operate<Flag, T, Operator>>;

template <class Operator>
HWY_INLINE Flag connect(Flag a, Flag b) {
  return static_cast<Flag>(Operator()(a != 0 ? 1 : 0, b != 0 ? 1 : 0));
}

template <class T, bool kLarger>
HWY_INLINE T extreme(T a, T b) {
  const T chosen = (kLarger ? a > b : a < b) ? a : b;
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(a) != 0 ? a : chosen;
  return chosen;
}

template <bool kLeft>
HWY_INLINE std::uint64_t shifted(std::uint64_t x, std::uint64_t bits) {
  return (kLeft ? x << (bits % 64) : x >> (bits % 64)) & (bits < 64 ? ~std::uint64_t{0} : 0);
}

template <class T, RowOp kOp>
HWY_INLINE T divided(T a, T b) {
  using Bits = std::make_unsigned_t<T>;
  const T divisor = b == -1 ? 1 : b;  // Dividing the lowest number by -1 would trap.
  // Vectors cannot divide integers, but doubles do so exactly for 32 bits.
  const T quotient =
      sizeof(T) == 4 ? static_cast<T>(static_cast<double>(a) / static_cast<double>(divisor)) : a / divisor;
  if (kOp == RowOp::kDiv) return b == -1 ? static_cast<T>(Bits{0} - static_cast<Bits>(a)) : quotient;
  const T rest = a - quotient * divisor;
  return rest + (kOp == RowOp::kFlooredMod && rest != 0 && (rest ^ b) < 0 ? b : 0);
}

template <class T, RowOp kOp>
void divide_rows(void* out, const void* a, const void* b, const void* c, Index count) {
  T zeros = 0;
  for (Index i = 0; i < count; ++i) zeros |= static_cast<const T*>(b)[i] == 0 ? 1 : 0;
  TINDRA_REQUIRE(zeros == 0, kRunFailed, "integer division by zero");
  zip_rows<T, T, divided<T, kOp>>(out, a, b, c, count);
}

// Adding this rounds a small double to an integer and leaves that integer, as a biased exponent, in the low bits.
constexpr double kWholeShift = 0x1.8p52 + 1023;

HWY_INLINE double nearest_whole(double x) { return x + kWholeShift - kWholeShift; }
HWY_INLINE double two_to_the(double whole) {
  return __builtin_bit_cast(double, __builtin_bit_cast(std::uint64_t, whole + kWholeShift) << 52U);
}

// e^(x - n ln 2) - 1 by its series, where n is the whole number nearest to x / ln 2.
HWY_INLINE double exp_of_rest(double x, double n) {
  // ln 2 in two parts, the first short enough that n times it is exact.
  const double rest = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
  double sum = 0;
  double factorial = 6227020800;  // Of 13.
  TINDRA_UNROLL
  for (int power = 13; power > 1; factorial /= power--) sum = (sum + 1 / factorial) * rest;
  return sum * rest + rest;
}

HWY_INLINE double exp_of(double x) {
  x = x < -746 ? -746 : x;
  x = x > 710 ? 710 : x;
  const double n = nearest_whole(x * std::numbers::log2e);
  const double half = nearest_whole(n / 2);  // 2^n in two factors, as n may lie outside a double's exponents.
  return (exp_of_rest(x, n) + 1) * two_to_the(half) * two_to_the(n - half);
}

// With g = e^2x - 1 it is g / (g + 2), which does not cancel near zero.
HWY_INLINE double tanh_of(double x) {
  const double twice = __builtin_fabs(x) > 20 ? 40 : 2 * __builtin_fabs(x);
  const double n = nearest_whole(twice * std::numbers::log2e);
  const double grown = exp_of_rest(twice, n) * two_to_the(n) + (two_to_the(n) - 1);
  return __builtin_copysign(grown / (grown + 2), x);
}

template <UnaryOp kOp>
HWY_INLINE double exact_function(double x) {
  switch (kOp) {
    case UnaryOp::kAbs: return __builtin_fabs(x);
    case UnaryOp::kCeil: return __builtin_ceil(x);
    case UnaryOp::kFloor: return __builtin_floor(x);
    case UnaryOp::kRound: return __builtin_rint(x);
    case UnaryOp::kSqrt: return __builtin_sqrt(x);
    case UnaryOp::kExp: return exp_of(x);
    case UnaryOp::kTanh: return tanh_of(x);
    default: return __builtin_log(x);
  }
}

template <class T, UnaryOp kOp>
void real_row(void* out, const void* a, const void* b, const void* c, Index count) {
  if constexpr (std::is_same_v<T, float>) {
    kernels::apply_unary({kOp}, {static_cast<const float*>(a)}, {static_cast<float*>(out)}, 1, count);
  } else {
    map_row<double, double, exact_function<kOp>>(out, a, b, c, count);
  }
}

// `Wrapping` has the same bits as T, and no overflow that is undefined.
template <class T, class Wrapping = T>
RowFunction function_on(RowOp op) {
  switch (op) {
    case RowOp::kAdd: return kArithmetic<Wrapping, std::plus<>>;
    case RowOp::kSub: return kArithmetic<Wrapping, std::minus<>>;
    case RowOp::kMul: return kArithmetic<Wrapping, std::multiplies<>>;
    case RowOp::kMax: return zip_rows<T, T, extreme<T, true>>;
    case RowOp::kMin: return zip_rows<T, T, extreme<T, false>>;
    case RowOp::kEqual: return kComparison<T, std::equal_to<>>;
    case RowOp::kNotEqual: return kComparison<T, std::not_equal_to<>>;
    case RowOp::kLess: return kComparison<T, std::less<>>;
    case RowOp::kLessOrEqual: return kComparison<T, std::less_equal<>>;
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (op == RowOp::kDiv) return kArithmetic<T, std::divides<>>;
    if (op == RowOp::kAbs) return real_row<T, UnaryOp::kAbs>;
    if (op == RowOp::kCeil) return real_row<T, UnaryOp::kCeil>;
    if (op == RowOp::kFloor) return real_row<T, UnaryOp::kFloor>;
    if (op == RowOp::kRound) return real_row<T, UnaryOp::kRound>;
    if (op == RowOp::kSqrt) return real_row<T, UnaryOp::kSqrt>;
    if (op == RowOp::kExp) return real_row<T, UnaryOp::kExp>;
    if (op == RowOp::kLog) return real_row<T, UnaryOp::kLog>;
    if (op == RowOp::kTanh) return real_row<T, UnaryOp::kTanh>;
  } else {
    if (op == RowOp::kAnd) return kArithmetic<Wrapping, std::bit_and<>>;
    if (op == RowOp::kOr) return kArithmetic<Wrapping, std::bit_or<>>;
    if (op == RowOp::kXor) return kArithmetic<Wrapping, std::bit_xor<>>;
  }
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (op == RowOp::kDiv) return divide_rows<T, RowOp::kDiv>;
    if (op == RowOp::kTruncatedMod) return divide_rows<T, RowOp::kTruncatedMod>;
    if (op == RowOp::kFlooredMod) return divide_rows<T, RowOp::kFlooredMod>;
  }
  if constexpr (std::is_same_v<T, std::int64_t>) {
    if (op == RowOp::kShiftLeft) return zip_rows<Wrapping, Wrapping, shifted<true>>;
    if (op == RowOp::kShiftRight) return zip_rows<Wrapping, Wrapping, shifted<false>>;
  }
  return nullptr;
}

RowFunction function_on_flags(RowOp op) {
  if (op == RowOp::kAnd || op == RowOp::kMin) return zip_rows<Flag, Flag, connect<std::bit_and<>>>;
  if (op == RowOp::kOr || op == RowOp::kMax) return zip_rows<Flag, Flag, connect<std::bit_or<>>>;
  return op == RowOp::kXor ? zip_rows<Flag, Flag, connect<std::bit_xor<>>> : nullptr;
}

template <class To, class From>
HWY_INLINE To converted(From value) {
  return static_cast<To>(value);
}

template <class To, class From>
HWY_INLINE bool fits(From value) {
  constexpr auto kLimit = -static_cast<From>(std::numeric_limits<To>::min());
  return (value < 0 ? -value : value) < kLimit;
}

template <class To, class From>
void convert_row(void* out, const void* a, const void* b, const void* c, Index count) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    const auto* const in = static_cast<const From*>(a);
    std::conditional_t<sizeof(From) == 4, std::int32_t, std::int64_t> misfits = 0;
    for (Index i = 0; i < count; ++i) misfits |= fits<To>(in[i]) ? 0 : 1;
    for (Index i = 0; misfits != 0 && i < count; ++i) {
      const double value = in[i];
      narrow(&value, 1, dtype_of<To>(), static_cast<To*>(out) + i);
    }
    if (misfits != 0) return;
  }
  map_row<To, From, converted<To, From>>(out, a, b, c, count);
}

template <class From>
RowFunction conversion_from(DType to) {
  if (to == DType::kFloat32) return convert_row<float, From>;
  if (to == DType::kFloat64) return convert_row<double, From>;
  if (to == DType::kInt32) return convert_row<std::int32_t, From>;
  return to == DType::kInt64 ? convert_row<std::int64_t, From> : nullptr;
}

void widen_halves(void* out, const void* a, const void* /*b*/, const void* /*c*/, Index count) {
  for_each_vector(count, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    store(load(static_cast<const std::uint16_t*>(a) + at, lanes), static_cast<float*>(out) + at, lanes);
  });
}

void round_to_halves(void* out, const void* a, const void* /*b*/, const void* /*c*/, Index count) {
  const auto* const in = static_cast<const float*>(a);
  Index at = 0;
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64
  const hn::Rebind<hwy::float16_t, Tag> halves;
  for (; at + kLanes <= count; at += kLanes)
    hn::StoreU(hn::DemoteTo(halves, load(in + at)), halves, static_cast<hwy::float16_t*>(out) + at);
#endif
  for (; at < count; ++at) static_cast<std::uint16_t*>(out)[at] = float_to_half(in[at]);
}

HWY_INLINE std::uint32_t from_bfloat16(std::uint16_t bits) { return std::uint32_t{bits} << 16U; }
HWY_INLINE std::uint16_t to_bfloat16(std::uint32_t bits) {
  const std::uint32_t rounded = bits + 0x7FFFU + (bits >> 16U & 1U);
  const std::uint32_t nan = (bits & 0x80000000U) | 0x7FC00000U;
  return static_cast<std::uint16_t>(((bits & 0x7FFFFFFFU) > kFloatInfinityBits ? nan : rounded) >> 16U);
}

template <class T>
void quantize_row(void* out, const void* a, const void* b, const void* c, Index count) {
  constexpr float kLowest = std::numeric_limits<T>::min();
  constexpr float kHighest = std::numeric_limits<T>::max();
  TINDRA_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    const float steps = __builtin_rintf(static_cast<const float*>(a)[i] / static_cast<const float*>(b)[i]);
    float value = (__builtin_isnan(steps) != 0 ? 0 : steps) + static_cast<const float*>(c)[i];
    value = value > kLowest ? value : kLowest;
    static_cast<T*>(out)[i] = static_cast<T>(static_cast<std::int32_t>(value < kHighest ? value : kHighest));
  }
}

HWY_INLINE std::int32_t from_flag(Flag flag) { return flag != 0 ? 1 : 0; }

RowFunction widening_of(DType narrow) {
  switch (narrow) {
    case DType::kBool: return map_row<std::int32_t, Flag, from_flag>;
    case DType::kUInt8: return convert_row<std::int32_t, std::uint8_t>;
    case DType::kInt8: return convert_row<std::int32_t, std::int8_t>;
    case DType::kUInt16: return convert_row<std::int32_t, std::uint16_t>;
    case DType::kInt16: return convert_row<std::int32_t, std::int16_t>;
    case DType::kUInt32: return convert_row<std::int64_t, std::uint32_t>;
    case DType::kFloat16: return widen_halves;
    case DType::kBFloat16: return map_row<std::uint32_t, std::uint16_t, from_bfloat16>;
    default: return nullptr;
  }
}

RowFunction narrowing_to(DType narrow) {
  switch (narrow) {
    case DType::kUInt8:
    case DType::kInt8: return convert_row<std::uint8_t, std::int32_t>;
    case DType::kUInt16:
    case DType::kInt16: return convert_row<std::uint16_t, std::int32_t>;
    case DType::kUInt32: return convert_row<std::int32_t, std::int64_t>;
    case DType::kFloat16: return round_to_halves;
    case DType::kBFloat16: return map_row<std::uint16_t, std::uint32_t, to_bfloat16>;
    default: return nullptr;
  }
}

}  // namespace

RowFunction row_function(RowOp op, DType type) {
  switch (type) {
    case DType::kFloat32: return function_on<float>(op);
    case DType::kFloat64: return function_on<double>(op);
    case DType::kInt32: return function_on<std::int32_t, std::uint32_t>(op);
    case DType::kInt64: return function_on<std::int64_t, std::uint64_t>(op);
    case DType::kUInt8: return function_on<std::uint8_t>(op);
    case DType::kBool: return function_on_flags(op);
    default: return nullptr;
  }
}

RowFunction selection_function(std::size_t element_bytes) {
  if (element_bytes <= 2) return element_bytes == 1 ? select_rows<std::uint8_t> : select_rows<std::uint16_t>;
  return element_bytes == 4 ? select_rows<std::uint32_t> : select_rows<std::uint64_t>;
}

RowFunction quantization_function(DType type) {
  if (size_of(type) == 1) return type == DType::kInt8 ? quantize_row<std::int8_t> : quantize_row<std::uint8_t>;
  return type == DType::kInt16 ? quantize_row<std::int16_t> : quantize_row<std::uint16_t>;
}

RowFunction conversion_function(DType from, DType to) {
  if (const RowFunction widening = widening_of(from)) return to == wider_type(from) ? widening : nullptr;
  if (const RowFunction narrowing = narrowing_to(to)) return from == wider_type(to) ? narrowing : nullptr;
  if (from == DType::kFloat32) return conversion_from<float>(to);
  if (from == DType::kFloat64) return conversion_from<double>(to);
  if (from == DType::kInt32) return conversion_from<std::int32_t>(to);
  return from == DType::kInt64 ? conversion_from<std::int64_t>(to) : nullptr;
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

RowFunction row_function(RowOp op, DType type) { return TINDRA_DISPATCH(row_function)(op, type); }

RowFunction selection_function(std::size_t element_bytes) { return TINDRA_DISPATCH(selection_function)(element_bytes); }

RowFunction quantization_function(DType type) { return TINDRA_DISPATCH(quantization_function)(type); }

DType wider_type(DType type) {
  switch (type) {
    case DType::kBool:
    case DType::kUInt8:
    case DType::kInt8:
    case DType::kUInt16:
    case DType::kInt16: return DType::kInt32;
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kUInt64: return DType::kInt64;
    case DType::kFloat16:
    case DType::kBFloat16: return DType::kFloat32;
    default: return DType::kUnknown;
  }
}

RowFunction conversion_function(DType from, DType to) { return TINDRA_DISPATCH(conversion_function)(from, to); }

}  // namespace tindra::kernels
#endif
