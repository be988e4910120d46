#pragma once

#include "kernels/epilogue.hpp"

namespace tindra::kernels {

// The squared distance from each row of `a` to each of the `columns` vectors in one panel of a packed matrix. It sums
// the differences' squares, since |a|^2 + |b|^2 - 2ab would lose all digits of points that are far from the origin.
void squared_distances(ConstRows a, ConstRows panel, Index depth, Rows out, Index rows, Index columns);

}  // namespace tindra::kernels
