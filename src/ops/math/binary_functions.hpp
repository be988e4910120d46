#pragma once

#include <cmath>
#include <type_traits>

#include "ops/tensor/rules.hpp"
#include "ops/tensor/wide.hpp"

// Functions of two elements, on the wide types and, where shapes need them, on Syms.

namespace tindra::scalar {

template <class T>
void require_divisor(T divisor) {
  TINDRA_REQUIRE(divisor != 0, kRunFailed, "integer division by zero");
}

// Dividing the lowest int64 by -1 traps, so that case wraps by hand.
template <class T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

struct Div {
  Sym operator()(Sym a, Sym b) const { return trunc_div(a, b); }
  double operator()(double a, double b) const { return a / b; }
  template <class T>
  T operator()(T a, T b) const {
    require_divisor(b);
    return is_minus_one(b) ? Neg{}(a) : a / b;
  }
};

// Takes the sign of the dividend, as in C.
struct TruncatedMod {
  Sym operator()(Sym a, Sym b) const {
    return a.lowest() >= 0 && b.lowest() >= 0 ? floor_mod(a, b) : a - Div{}(a, b) * b;
  }
  double operator()(double a, double b) const { return std::fmod(a, b); }
  template <class T>
  T operator()(T a, T b) const {
    require_divisor(b);
    return is_minus_one(b) ? 0 : a % b;
  }
};

// Takes the sign of the divisor, as in Python.
struct FlooredMod {
  Sym operator()(Sym a, Sym b) const { return floor_mod(a, b); }
  template <class T>
  T operator()(T a, T b) const {
    const T rest = TruncatedMod{}(a, b);
    return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  }
};

struct Less {
  Sym operator()(Sym a, Sym b) const { return is_less(a, b); }
  template <class T>
  bool operator()(T a, T b) const {
    return a < b;
  }
};

struct LessOrEqual {
  Sym operator()(Sym a, Sym b) const { return 1 - is_less(b, a); }
  template <class T>
  bool operator()(T a, T b) const {
    return a <= b;
  }
};

template <class Function>
struct Swapped {
  template <class T>
  auto operator()(T a, T b) const {
    return Function{}(b, a);
  }
};

struct Equal {
  Sym operator()(Sym a, Sym b) const { return 1 - is_non_zero(a - b); }
  template <class T>
  bool operator()(T a, T b) const {
    return a == b;
  }
};

// Of two values that are 0 or 1.
struct Xor {
  Sym operator()(Sym a, Sym b) const { return is_non_zero(a - b); }
};

struct LeakBelowZero {
  template <class T>
  T operator()(T x, T slope) const {
    return x >= T{} ? x : Mul{}(x, slope);
  }
};

// Wraps on overflow. A negative exponent gives the whole part of the fraction.
inline std::int64_t integer_power(std::int64_t base, std::uint64_t exponent, bool negative) {
  if (negative) require_divisor(base);
  if (negative && base != 1 && base != -1) return 0;
  std::int64_t power = 1;
  for (; exponent != 0; exponent >>= 1U, base = Mul{}(base, base)) {
    if ((exponent & 1U) != 0) power = Mul{}(power, base);
  }
  return power;
}

}  // namespace tindra::scalar
