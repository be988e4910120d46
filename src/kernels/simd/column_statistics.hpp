#pragma once

#include "kernels/epilogue.hpp"

namespace tindra::kernels {

// For each column, its mean and the sum of its squared distances from that.
void column_moments(ConstRows in, Index rows, Index columns, float* means, float* squares);

// epilogue((in - centre) * factor), with a centre, a factor and a bias for each column.
void standardize_columns(ConstRows in, const float* centres, const float* factors, const Epilogue& epilogue, Rows out,
                         Index rows, Index columns);

}  // namespace tindra::kernels
