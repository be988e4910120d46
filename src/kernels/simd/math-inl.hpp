// Transcendental functions on vectors. Each polynomial is a minimax fit, with its error beside it.

#if defined(TINDRA_KERNELS_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TINDRA_KERNELS_MATH_INL
#undef TINDRA_KERNELS_MATH_INL
#else
#define TINDRA_KERNELS_MATH_INL
#endif

#include "kernels/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {

inline constexpr float kLog2E = 1.44269504F;

// Coefficients from the highest power down.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// Adding this rounds a small float to an integer and leaves that integer, as a biased exponent, in the low bits.
inline constexpr float kRoundingShift = 0x1.8p23F + 127;

// 2^n, from n + kRoundingShift. For n in [-126, 127]; -127 gives 0.
HWY_INLINE Vec power_of_two(Vec shifted) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

// 2^x for x in [-0.5, 0.5]. Relative error 2e-7.
HWY_INLINE Vec exp2_of_fraction(Vec x) {
  return polynomial(x, 0.00132647239F, 0.00967151287F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.0F);
}

// 2^x, halved a whole number of times at no cost, for x in [halvings - 127, 0]. It is flushed to zero below 2^-126.
HWY_INLINE Vec exp2_in_range(Vec x, float halvings = 0) {
  const Vec shift = splat(kRoundingShift - halvings);
  const Vec shifted = hn::Add(x, shift);
  return hn::Mul(exp2_of_fraction(hn::Sub(x, hn::Sub(shifted, shift))), power_of_two(shifted));
}

// The same of x times `rate`, in no more steps.
HWY_INLINE Vec exp2_of_product(Vec x, Vec rate, float halvings) {
  const Vec shift = splat(kRoundingShift - halvings);
  const Vec shifted = hn::MulAdd(x, rate, shift);
  return hn::Mul(exp2_of_fraction(hn::MulAdd(x, rate, hn::Sub(shift, shifted))), power_of_two(shifted));
}

HWY_INLINE Vec exp2_of_negative(Vec x, float halvings = 0) {
  return exp2_in_range(at_least(x, splat(halvings - 127)), halvings);
}

// Over the whole range, with overflow and gradual underflow. Relative error 2e-7.
HWY_INLINE Vec exp(Vec x) {
  x = at_most(at_least(x, splat(-104)), splat(89));
  const Vec shift = splat(kRoundingShift);
  const Vec n = hn::Sub(hn::MulAdd(x, splat(kLog2E), shift), shift);
  // ln 2 in two parts, the first short enough that n times it is exact.
  const Vec rest = hn::MulAdd(n, splat(2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  const Vec scaled = polynomial(rest, 0.00829030616F, 0.0418979654F, 0.166676365F, 0.499991493F, 0.999999707F, 1.0F);
  // 2^n in two factors, as n may lie outside a float's exponents.
  const Vec half = hn::MulAdd(n, splat(0.5F), shift);
  return hn::Mul(hn::Mul(scaled, power_of_two(half)), power_of_two(hn::Add(hn::Sub(n, hn::Sub(half, shift)), shift)));
}

HWY_INLINE Vec exp_of_minus_size(Vec x) { return exp2_of_negative(hn::Mul(hn::Abs(x), splat(-kLog2E))); }

// `small` is exp_of_minus_size(x).
HWY_INLINE Vec sigmoid(Vec x, Vec small) {
  return hn::Div(hn::IfThenElse(hn::Lt(x, zero()), small, splat(1)), hn::Add(small, splat(1)));
}

HWY_INLINE Vec sigmoid(Vec x) { return sigmoid(x, exp_of_minus_size(x)); }

HWY_INLINE Vec tanh(Vec x) {
  const Vec square = hn::Mul(x, x);
  const Vec near_zero =
      hn::Mul(x, polynomial(square, 0.0156404611F, -0.0522310928F, 0.133135204F, -0.333326216F, 1.0F));
  const Vec small = exp2_of_negative(hn::Mul(hn::Abs(x), splat(-2 * kLog2E)));
  const Vec far = hn::CopySign(hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small)), x);
  return hn::IfThenElse(hn::Lt(square, splat(0.36F)), near_zero, far);
}

inline constexpr float kNormalTailEnd = 6.5F;  // Past this the tail is below 4e-11.

// The base 2 logarithm of the standard normal distribution's mass above `a`, for a in [0, kNormalTailEnd]. The mass
// then has an absolute error of 1e-7.
HWY_INLINE Vec log_normal_tail(Vec a) {
  return polynomial(a, 4.3882057e-06F, -1.75873141e-05F, -0.000542104719F, 0.00757706423F, -0.0528291068F,
                    -0.459110941F, -1.15111429F, -1.0F);
}

HWY_INLINE Vec erf(Vec x) {
  const Vec square = hn::Mul(x, x);
  const Vec near_zero =
      hn::Mul(x, polynomial(square, 0.00404185095F, -0.0262382673F, 0.112698493F, -0.376115461F, 1.12837903F));
  const Vec tail =
      exp2_in_range(log_normal_tail(at_most(hn::Mul(hn::Abs(x), splat(1.41421356F)), splat(kNormalTailEnd))));
  return hn::IfThenElse(hn::Lt(square, splat(0.64F)), near_zero,
                        hn::CopySign(hn::NegMulAdd(splat(2), tail, splat(1)), x));
}

HWY_INLINE Vec gelu_distance(Vec x) { return at_most(hn::Abs(x), splat(kNormalTailEnd)); }

// `log_tail` is log_normal_tail(gelu_distance(x)).
HWY_INLINE Vec gelu(Vec x, Vec log_tail) {
  return hn::NegMulAdd(gelu_distance(x), exp2_in_range(log_tail), at_least(x, zero()));
}

// GELU's other form, 0.5 x (1 + tanh(u)), is x sigmoid(2 u). This is 2 u.
HWY_INLINE Vec gelu_tanh_gate(Vec x) {
  constexpr float kTwiceScale = 1.59576912F;
  return hn::Mul(x, polynomial(hn::Mul(x, x), kTwiceScale * 0.044715F, kTwiceScale));
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
