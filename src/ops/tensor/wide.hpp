#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "graph/sym.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

// Every numeric type computes as one of three wide types: double, int64, or uint64 for uint64 alone.

namespace tindra {

// Calls `visit.operator()<Wide>()`.
template <class Visit>
void visit_wide(DType type, const Visit& visit) {
  if (is_float(type)) return visit.template operator()<double>();
  if (type == DType::kUInt64) return visit.template operator()<std::uint64_t>();
  visit.template operator()<std::int64_t>();
}

// widen() and narrow() keep a uint64's bits in an int64.
template <class Wide>
using Carrier = std::conditional_t<std::is_integral_v<Wide>, std::int64_t, double>;

template <class Wide>
void load_wide(const Tensor& tensor, std::int64_t first, std::int64_t count, Wide* out) {
  widen(tensor.type(), tensor.bytes().data() + first * size_of(tensor.type()), count,
        reinterpret_cast<Carrier<Wide>*>(out));
}

template <class Wide>
void store_wide(const Wide* values, std::int64_t first, std::int64_t count, Tensor& tensor) {
  narrow(reinterpret_cast<const Carrier<Wide>*>(values), count, tensor.type(),
         static_cast<std::byte*>(tensor.mutable_raw()) + first * size_of(tensor.type()));
}

template <class Wide>
std::vector<Wide> load_wide(const Tensor& tensor) {
  std::vector<Wide> values(tensor.size());
  load_wide(tensor, 0, tensor.size(), values.data());
  return values;
}

template <class Wide>
void store_wide(const std::vector<Wide>& values, Tensor& tensor) {
  store_wide(values.data(), 0, tensor.size(), tensor);
}

// Arithmetic on the wide types and on Syms. Integers wrap, and an extreme over a NaN is NaN.
namespace scalar {

template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

struct Add {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  }
};

struct Sub {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
  }
};

struct Mul {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
  }
};

template <class T>
bool is_nan(const T& x) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(x) != 0;
  return false;
}

struct Max {
  Sym operator()(Sym a, Sym b) const { return max(a, b); }
  template <class T>
  T operator()(T a, T b) const {
    return a > b || is_nan(a) ? a : b;
  }
};

struct Min {
  Sym operator()(Sym a, Sym b) const { return min(a, b); }
  template <class T>
  T operator()(T a, T b) const {
    return a < b || is_nan(a) ? a : b;
  }
};

struct Neg {
  template <class T>
  T operator()(T x) const {
    return static_cast<T>(-static_cast<Wrapping<T>>(x));
  }
};

struct Abs {
  Sym operator()(Sym x) const { return max(max(x, -x), 0); }  // The 0 only tells the bounds.
  double operator()(double x) const { return __builtin_fabs(x); }
  std::int64_t operator()(std::int64_t x) const { return x < 0 ? Neg{}(x) : x; }
  std::uint64_t operator()(std::uint64_t x) const { return x; }
};

// A strict weak order for sorting, with NaN after everything else as in numpy.
template <class T>
bool sorts_before(const T& a, const T& b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

}  // namespace scalar
}  // namespace tindra
