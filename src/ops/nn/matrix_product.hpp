#pragma once

#include <cstdint>

namespace tindra {

template <class T>
struct MatrixView {
  T* data;
  std::int64_t row_step;
  std::int64_t column_step = 1;

  T& at(std::int64_t row, std::int64_t column) const { return data[row * row_step + column * column_step]; }
  MatrixView from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
  MatrixView transposed() const { return {data, column_step, row_step}; }
};

struct ProductSize {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

// c += a b: the one hot loop of the reference operators. The rows of c must be dense. Integers wrap around.
void add_product(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c, ProductSize size);
void add_product(MatrixView<const std::int64_t> a, MatrixView<const std::int64_t> b, MatrixView<std::int64_t> c,
                 ProductSize size);

}  // namespace tindra
