#include "ops/nn/matrix_product.hpp"

#include <algorithm>
#include <type_traits>

#include "base/cancellation.hpp"
#include "kernels/simd/ordered_product.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kProductDepthBlock = 64;  // Rows of b that stay in the cache while every row of a passes.

// `Number` is the type to compute in: for integers an unsigned one, whose overflow is defined.
template <class Number, class T>
void add_product_by_dots(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c, ProductSize size) {
  for (std::int64_t j = 0; j < size.columns; ++j) {
    heed_stop(size.rows * size.depth);
    for (std::int64_t i = 0; i < size.rows; ++i) {
      auto sum = static_cast<Number>(c.at(i, j));
      for (std::int64_t k = 0; k < size.depth; ++k) sum += static_cast<Number>(a.at(i, k)) * b.at(k, j);
      c.at(i, j) = static_cast<T>(sum);
    }
  }
}

// The same sums in the same order, with an inner loop along dense rows that the compiler can vectorise.
template <class Number, class T>
void add_product_by_rows(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c, ProductSize size) {
  for (std::int64_t first = 0; first < size.depth; first += kProductDepthBlock) {
    const std::int64_t last = std::min(first + kProductDepthBlock, size.depth);
    heed_stop(size.rows * (last - first) * size.columns);
    std::int64_t done = 0;
    if constexpr (std::is_same_v<T, double>) {
      done = kernels::add_ordered_product({a.from(0, first).data, a.row_step, a.column_step, b.from(first, 0).data,
                                           b.row_step, c.data, c.row_step, size.rows, size.columns, last - first});
    }
    for (std::int64_t i = 0; i < size.rows && done < size.columns; ++i) {
      T* __restrict sums = c.from(i, 0).data;
      for (std::int64_t k = first; k < last; ++k) {
        const auto factor = static_cast<Number>(a.at(i, k));
        const T* __restrict row = b.from(k, 0).data;
        for (std::int64_t j = done; j < size.columns; ++j) sums[j] = static_cast<T>(sums[j] + factor * row[j]);
      }
    }
  }
}

template <class Number, class T>
void add_product_in(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c, ProductSize size) {
  (b.column_step == 1 ? add_product_by_rows<Number, T> : add_product_by_dots<Number, T>)(a, b, c, size);
}

}  // namespace

void add_product(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c, ProductSize size) {
  add_product_in<double>(a, b, c, size);
}

void add_product(MatrixView<const std::int64_t> a, MatrixView<const std::int64_t> b, MatrixView<std::int64_t> c,
                 ProductSize size) {
  add_product_in<std::uint64_t>(a, b, c, size);
}

}  // namespace tindra
