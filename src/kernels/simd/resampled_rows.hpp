#pragma once

#include <span>

#include "kernels/isa.hpp"
#include "tindra/tensor.hpp"

namespace tindra::kernels {

// An interpolated integer within the reciprocal of this of a tie is a tie, whatever order its terms were added in.
inline constexpr double kResampledTieScale = 0x1p26;

// One row of a resized image: a weighted sum of lines of the input, of whose elements each output is a weighted sum.
// Float32 is summed as it is. Integers are summed as doubles, since floats would round some of them the other way.
struct ResampledRow {
  DType type;  // Float32, uint8, int8 or int32.
  const void* image;
  Index line_length;
  std::span<const Index> lines;
  std::span<const double> line_weights;

  // Both tables are [tap][columns, rounded up to kMaxLanes]. Here and above, a tap whose weight is 0 does not count.
  Index columns;
  Index taps;
  const std::int32_t* sources;
  const void* weights;  // In the type of the sums.

  void* out;
  double* scratch;  // For a line, and then for a row of the tables.
};
void resample_row(const ResampledRow& row);

}  // namespace tindra::kernels
