#pragma once

#include "kernels/work.hpp"

namespace tindra::kernels {

// c += a b in float64, for the reference operators. Each sum takes its terms in order and rounds every product, so all
// instruction sets give the bits that a plain loop gives.
struct OrderedProduct {
  const double* a;
  Index a_row_step;
  Index a_depth_step;
  const double* b;
  Index b_pitch;
  double* c;
  Index c_pitch;
  Index rows;
  Index columns;
  Index depth;
};

// Does the columns that fill whole vectors, and returns how many those are.
Index add_ordered_product(const OrderedProduct& product);

}  // namespace tindra::kernels
