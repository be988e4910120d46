#include "kernels/simd/elementwise.hpp"

#include <numbers>

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

struct Block {
  ConstRows a;
  ConstRows b;
  Rows out;
  Index rows;
  Index columns;
};

// The function is inlined once, not again for a row's partial last vector, which halves this file's code.
template <class Function>
HWY_NOINLINE void map_unary(const Block& block, const Function function) {
  const Index columns = block.columns;
  for (Index row = 0; row < block.rows; ++row) {
    const float* in = block.a.row(row);
    float* out = block.out.row(row);
    for (Index at = 0; at < columns; at += kLanes) {
      const bool whole = at + kLanes <= columns;
      const Vec result = function(HWY_LIKELY(whole) ? load(in + at) : load(in + at, columns - at));
      HWY_LIKELY(whole) ? store(result, out + at) : store(result, out + at, columns - at);
    }
  }
}

// Maps x to second(x, first(x)). Each step of a long function waits for the one before, and there are more of them than
// a processor looks ahead, so several vectors go through one stage at a time.
template <class First, class Second>
HWY_NOINLINE void map_in_stages(const Block block, const First first, const Second second) {
  constexpr int kCount = 4;
  const Index bundled = kLanes >= 8 ? block.columns / (kCount * kLanes) * (kCount * kLanes) : 0;
  for (Index row = 0; bundled > 0 && row < block.rows; ++row) {
    const float* in = block.a.row(row);
    float* out = block.out.row(row);
    for (Index at = 0; at < bundled; at += kCount * kLanes) {
      Vec values[kCount];
      Vec halfway[kCount];
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = load(in + at + i * kLanes);
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) halfway[i] = held(first(values[i]));
      TINDRA_UNROLL
      for (int i = 0; i < kCount; ++i) store(second(values[i], halfway[i]), out + at + i * kLanes);
    }
  }
  if (bundled == block.columns) return;
  map_unary({block.a.from(0, bundled), {}, block.out.from(0, bundled), block.rows, block.columns - bundled},
            [=](Vec x) TINDRA_INLINE_LAMBDA { return second(x, held(first(x))); });
}

// Maps x to x sigmoid(gate(x)).
template <class Gate>
HWY_INLINE void map_gated(const Block& block, const Gate gate) {
  map_in_stages(
      block, [=](Vec x) TINDRA_INLINE_LAMBDA { return exp_of_minus_size(gate(x)); },
      [=](Vec x, Vec small) TINDRA_INLINE_LAMBDA { return hn::Mul(x, sigmoid(gate(x), small)); });
}

void map_gelu(const Block& block) {
  map_in_stages(
      block, [](Vec x) TINDRA_INLINE_LAMBDA { return log_normal_tail(gelu_distance(x)); },
      [](Vec x, Vec log_tail) TINDRA_INLINE_LAMBDA { return gelu(x, log_tail); });
}

template <class Function>
HWY_NOINLINE void map_binary(const Block& block, const Function function) {
  for (Index row = 0; row < block.rows; ++row) {
    const float* a = block.a.row(row);
    const float* b = block.b.row(row);
    float* out = block.out.row(row);
    for_each_vector(block.columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      store(function(load(a + at, lanes), load(b + at, lanes)), out + at, lanes);
    });
  }
}

// For arguments outside what the vector functions cover.
HWY_NOINLINE Vec each_lane(Vec a, Vec b, float (*function)(float, float)) {
  float first[kLanes];
  float second[kLanes];
  store(a, first);
  store(b, second);
  for (Index i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return load(first);
}

using Mask = hn::Mask<Tag>;

// Which way a lane goes must depend on its own value alone, since tiles and tasks decide which lanes share a vector.
template <class Otherwise>
HWY_INLINE Vec where_else(Mask holds, Vec result, const Otherwise& otherwise) {
  return HWY_LIKELY(hn::AllTrue(Tag(), holds)) ? result : hn::IfThenElse(holds, result, otherwise());
}

HWY_INLINE Mask is_within(Vec x, float bound) { return hn::Le(hn::Abs(x), splat(bound)); }

HWY_INLINE Mask is_positive_and_finite(Vec x) {
  return hn::And(hn::Ge(x, splat(std::numeric_limits<float>::min())), is_within(x, std::numeric_limits<float>::max()));
}

constexpr float kLargestVectorAngle = 1000;

constexpr float kLargestFoldedAngle = 1e8;

// The sine of x plus so many turns. An oscillator's phase grows large, so doubles first fold it into a quarter turn.
HWY_NOINLINE Vec folded_sine(Vec x, double phase) {
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves no bits for a fraction.
  float angles[kLanes];
  store(x, angles);
  for (float& angle : angles) {
    const double turns = angle * (1 / kTurn) + phase;
    const double rest = turns - (turns + kRounder - kRounder);
    const double halves = 2 * rest + kRounder - kRounder;  // -1, 0 or 1.
    angle = static_cast<float>((rest - halves / 2) * (1 - 2 * halves * halves) * kTurn);
  }
  return hn::CallSin(Tag(), load(angles));
}

HWY_NOINLINE Vec wave_of_large(Vec x, double phase, float (*exactly)(float, float)) {
  const Mask folds = is_within(x, kLargestFoldedAngle);
  return where_else(folds, folded_sine(hn::IfThenElseZero(folds, x), phase),
                    [&]() TINDRA_INLINE_LAMBDA { return each_lane(x, x, exactly); });
}

HWY_INLINE Vec sine(Vec x) {
  const Mask is_small = is_within(x, kLargestVectorAngle);
  constexpr auto kExactly = [](float angle, float) { return std::sin(angle); };
  return where_else(is_small, hn::CallSin(Tag(), hn::IfThenElseZero(is_small, x)),
                    [&]() TINDRA_INLINE_LAMBDA { return wave_of_large(x, 0, kExactly); });
}

HWY_INLINE Vec cosine(Vec x) {
  const Mask is_small = is_within(x, kLargestVectorAngle);
  constexpr auto kExactly = [](float angle, float) { return std::cos(angle); };
  return where_else(is_small, hn::CallCos(Tag(), hn::IfThenElseZero(is_small, x)),
                    [&]() TINDRA_INLINE_LAMBDA { return wave_of_large(x, 0.25, kExactly); });
}

// Highway leaves open what its inverse sine and cosine give outside their domain.
HWY_INLINE Vec nan_beyond_one(Vec x, Vec angle) {
  return hn::IfThenElse(hn::Le(hn::Abs(x), splat(1)), angle, splat(std::numeric_limits<float>::quiet_NaN()));
}

HWY_INLINE Vec logarithm(Vec x) {
  const Mask is_usual = is_positive_and_finite(x);
  constexpr auto kExactly = [](float value, float) { return std::log(value); };
  return where_else(is_usual, hn::CallLog(Tag(), hn::IfThenElse(is_usual, x, splat(1))),
                    [&]() TINDRA_INLINE_LAMBDA { return each_lane(x, x, kExactly); });
}

HWY_INLINE Vec power(Vec x, Vec y) {
  const Mask has_log = is_positive_and_finite(x);
  const Vec exponent = hn::Mul(y, hn::CallLog(Tag(), hn::IfThenElse(has_log, x, splat(1))));
  // The exponent's rounding error is the result's relative error, so this serves only while it is small.
  const Mask is_usual = hn::And(has_log, is_within(exponent, 8));
  constexpr auto kExactly = [](float base, float to) { return std::pow(base, to); };
  return where_else(is_usual, exp(hn::IfThenElseZero(is_usual, exponent)),
                    [&]() TINDRA_INLINE_LAMBDA { return each_lane(x, y, kExactly); });
}

// e^x - 1 for x <= 0, without cancellation near zero: with t = tanh(x / 2) it is 2 t / (1 - t).
HWY_INLINE Vec exp_minus_one(Vec x) {
  const Vec t = tanh(hn::Mul(x, splat(0.5F)));
  return hn::Div(hn::Add(t, t), hn::Sub(splat(1), t));
}

HWY_INLINE Vec celu(Vec x, float alpha) {
  const Vec scaled = hn::Div(x, splat(alpha));
  // A negative alpha makes the exponent positive, where the form above loses its accuracy.
  const Vec grown = hn::IfThenElse(hn::Gt(scaled, splat(1)), hn::Sub(exp(scaled), splat(1)), exp_minus_one(scaled));
  return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(splat(alpha), grown), x);
}

HWY_INLINE Vec sign(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Eq(x, zero()), hn::CopySign(splat(1), x)));
}

// With n = e^x (e^x + 2), tanh(softplus(x)) is n / (n + 2).
HWY_INLINE Vec mish(Vec x) {
  const Vec grown = exp(at_most(x, splat(20)));
  const Vec n = hn::Mul(grown, hn::Add(grown, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

HWY_INLINE Vec hard_sigmoid(Vec x, float slope, float offset) {
  return at_most(at_least(hn::MulAdd(x, splat(slope), splat(offset)), zero()), splat(1));
}

// No integer stands for NaN, so it becomes zero, as in QuantizeLinear.
HWY_INLINE Vec snap(Vec x, float step, float lowest) {
  const Vec steps = hn::Div(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(step));
  return hn::Mul(hn::Round(at_most(at_least(steps, splat(lowest)), splat(lowest + 255))), splat(step));
}

#define TINDRA_MAP(expression) map_unary(block, [=](Vec x) TINDRA_INLINE_LAMBDA { return expression; })
#define TINDRA_ZIP(expression) map_binary(block, [](Vec x, Vec y) TINDRA_INLINE_LAMBDA { return expression; })

// LRN's usual exponent. On x86 two roots and a division take four times as long as two estimates that are refined.
HWY_INLINE Vec to_minus_three_quarters(Vec x) {
  const auto exactly = [&]() TINDRA_INLINE_LAMBDA {
    return hn::Div(splat(1), hn::Mul(hn::Sqrt(x), hn::Sqrt(hn::Sqrt(x))));
  };
  if constexpr (!HWY_ARCH_X86 || kLanes < 8) return exactly();
  const auto inverse_root = [](Vec value) TINDRA_INLINE_LAMBDA {
    const Vec guess = hn::ApproximateReciprocalSqrt(value);
    const Vec shortfall = hn::NegMulAdd(hn::Mul(value, guess), guess, splat(1));
    return hn::MulAdd(hn::Mul(guess, splat(0.5F)), shortfall, guess);
  };
  const Vec half = inverse_root(x);
  const Vec refined = hn::Mul(half, hn::Mul(half, inverse_root(half)));
  const auto is_ordinary = hn::And(hn::Gt(x, splat(1e-30F)), hn::Lt(x, splat(1e30F)));
  return where_else(is_ordinary, refined, exactly);
}

void raise_to(const Block& block, float exponent) {
  if (exponent == 2) return TINDRA_MAP(hn::Mul(x, x));
  if (exponent == 3) return TINDRA_MAP(hn::Mul(hn::Mul(x, x), x));
  if (exponent == -0.75F) return TINDRA_MAP(to_minus_three_quarters(x));
  TINDRA_MAP(power(x, splat(exponent)));
}

}  // namespace

void apply_unary(const Unary& function, ConstRows in, Rows out, Index rows, Index columns) {
  const Block block{in, {}, out, rows, columns};
  const float alpha = function.alpha;
  const float beta = function.beta;
  switch (function.op) {
    case UnaryOp::kIdentity: return TINDRA_MAP(x);
    case UnaryOp::kClip: return TINDRA_MAP(at_most(at_least(x, splat(alpha)), splat(beta)));
    case UnaryOp::kLeakyRelu: return TINDRA_MAP(leak(x, splat(alpha)));
    case UnaryOp::kAffine: return TINDRA_MAP(hn::MulAdd(x, splat(alpha), splat(beta)));
    case UnaryOp::kAbs: return TINDRA_MAP(hn::Abs(x));
    case UnaryOp::kCeil: return TINDRA_MAP(hn::Ceil(x));
    case UnaryOp::kCos: return TINDRA_MAP(cosine(x));
    case UnaryOp::kElu:
      return TINDRA_MAP(
          hn::Mul(splat(beta), hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(splat(alpha), exp_minus_one(x)), x)));
    case UnaryOp::kErf: return TINDRA_MAP(erf(x));
    case UnaryOp::kExp: return TINDRA_MAP(exp(x));
    case UnaryOp::kFloor: return TINDRA_MAP(hn::Floor(x));
    case UnaryOp::kGelu: return map_gelu(block);
    case UnaryOp::kGeluTanh: return map_gated(block, [](Vec x) TINDRA_INLINE_LAMBDA { return gelu_tanh_gate(x); });
    case UnaryOp::kHardSigmoid: return TINDRA_MAP(hard_sigmoid(x, alpha, beta));
    case UnaryOp::kHardSwish: return TINDRA_MAP(hn::Mul(x, hard_sigmoid(x, 1.0F / 6, 0.5F)));
    case UnaryOp::kLog: return TINDRA_MAP(logarithm(x));
    case UnaryOp::kMish: return TINDRA_MAP(mish(x));
    case UnaryOp::kPower: return raise_to(block, alpha);
    case UnaryOp::kReciprocal: return TINDRA_MAP(hn::Div(splat(1), x));
    case UnaryOp::kRound: return TINDRA_MAP(hn::Round(x));
    case UnaryOp::kSigmoid: return TINDRA_MAP(sigmoid(x));
    case UnaryOp::kSin: return TINDRA_MAP(sine(x));
    case UnaryOp::kSoftplus:
      return TINDRA_MAP(hn::Add(at_least(x, zero()), hn::CallLog1p(Tag(), exp(hn::Neg(hn::Abs(x))))));
    case UnaryOp::kSoftsign: return TINDRA_MAP(hn::Div(x, hn::Add(hn::Abs(x), splat(1))));
    case UnaryOp::kSqrt: return TINDRA_MAP(hn::Sqrt(x));
    case UnaryOp::kSwish: return map_gated(block, [=](Vec x) TINDRA_INLINE_LAMBDA { return hn::Mul(x, splat(alpha)); });
    case UnaryOp::kTanh: return TINDRA_MAP(tanh(x));
    case UnaryOp::kSnap: return TINDRA_MAP(snap(x, alpha, beta));
    case UnaryOp::kAtan: return TINDRA_MAP(hn::IfThenElse(hn::IsNaN(x), x, hn::CallAtan(Tag(), x)));
    case UnaryOp::kCelu: return TINDRA_MAP(celu(x, alpha));
    case UnaryOp::kSign: return TINDRA_MAP(sign(x));
    case UnaryOp::kAsin: return TINDRA_MAP(nan_beyond_one(x, hn::Asin(Tag(), x)));
    case UnaryOp::kAcos: return TINDRA_MAP(nan_beyond_one(x, hn::Acos(Tag(), x)));
  }
}

void apply_binary(BinaryOp op, ConstRows a, ConstRows b, Rows out, Index rows, Index columns) {
  const Block block{a, b, out, rows, columns};
  switch (op) {
    case BinaryOp::kAdd: return TINDRA_ZIP(hn::Add(x, y));
    case BinaryOp::kSub: return TINDRA_ZIP(hn::Sub(x, y));
    case BinaryOp::kMul: return TINDRA_ZIP(hn::Mul(x, y));
    case BinaryOp::kDiv: return TINDRA_ZIP(hn::Div(x, y));
    case BinaryOp::kMax: return TINDRA_ZIP(maximum(x, y));
    case BinaryOp::kMin: return TINDRA_ZIP(minimum(x, y));
    case BinaryOp::kPow: return TINDRA_ZIP(power(x, y));
    case BinaryOp::kPRelu: return TINDRA_ZIP(leak(x, y));
  }
}

#undef TINDRA_MAP
#undef TINDRA_ZIP

void scale_and_shift(ConstRows in, const float* scale, const float* shift, const Unary& activation, Rows out,
                     Index rows, Index columns) {
  const Unary local = activation;  // So that stores cannot alias it.
  for (Index row = 0; row < rows; ++row) {
    const float* const from = in.row(row);
    float* const to = out.row(row);
    for_each_bundle(columns,
                    [&]<int kCount>(Index start, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
                      Vec results[kCount];
                      TINDRA_UNROLL
                      for (Index i = 0, at = start; i < kCount; ++i, at += kLanes) {
                        results[i] = hn::MulAdd(load(from + at, lanes), load(scale + at, lanes),
                                                shift != nullptr ? load(shift + at, lanes) : splat(-0.0F));
                      }
                      activate_in_registers(local, results);
                      TINDRA_UNROLL
                      for (Index i = 0; i < kCount; ++i) store(results[i], to + start + i * kLanes, lanes);
                    });
  }
  if (!activation.is_cheap()) HWY_NAMESPACE::apply_unary(activation, out, out, rows, columns);
}

void weighted_sum(std::span<const float* const> sources, const float* weights, float* out, Index count) {
  for_each_vector(count, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    Vec sum = zero();
    for (std::size_t i = 0; i < sources.size(); ++i)
      sum = hn::MulAdd(load(sources[i] + at, lanes), splat(weights[i]), sum);
    store(sum, out + at, lanes);
  });
}

void weighted_maximum(std::span<const float* const> sources, const float* weights, float* out, Index count) {
  for (Index at = 0; at < count; at += kLanes) {
    const Index lanes = std::min(kLanes, count - at);
    Vec best = splat(-kInfinity);
    for (std::size_t i = 0; i < sources.size(); ++i)
      best = maximum(best, hn::Mul(load(sources[i] + at, lanes), splat(weights[i])));
    store(best, out + at, lanes);
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void apply_unary(const Unary& function, ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(apply_unary)(function, in, out, rows, columns);
}

void apply_binary(BinaryOp op, ConstRows a, ConstRows b, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(apply_binary)(op, a, b, out, rows, columns);
}

void scale_and_shift(ConstRows in, const float* scale, const float* shift, const Unary& activation, Rows out,
                     Index rows, Index columns) {
  TINDRA_DISPATCH(scale_and_shift)(in, scale, shift, activation, out, rows, columns);
}

void weighted_sum(std::span<const float* const> sources, const float* weights, float* out, Index count) {
  TINDRA_DISPATCH(weighted_sum)(sources, weights, out, count);
}

void weighted_maximum(std::span<const float* const> sources, const float* weights, float* out, Index count) {
  TINDRA_DISPATCH(weighted_maximum)(sources, weights, out, count);
}

}  // namespace tindra::kernels
#endif
