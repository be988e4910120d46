#pragma once

#include <vector>

#include "kernels/conv/window.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/reach.hpp"

namespace tindra::kernels {

// The second half of a transposed convolution. Tap t of input position i lands on output Sweep::source(i, t), and each
// output pixel collects the shares that land on it, so no two tasks write the same memory.
class Spread {
 public:
  Spread(Index batch, std::span<const Sweep> axes, Index groups, Index group_channels);

  Demand demand() const;

  // Its lines are the output's pixels. This is their Reach in the shares.
  Range shares_of(Range pixels) const;

  // `shares` is [input pixel][group][tap][channel].
  void run(const Workspace& workspace, const float* shares, Rows out, const Epilogue& epilogue) const;

 private:
  // For each output position along one axis, the offsets in `shares` of what lands there.
  struct Arrivals {
    std::vector<Index> first;  // Into `offsets`, with one more for the end.
    std::vector<Index> offsets;
  };

  // Lists where the pixel's shares of the first group lie, and returns how many there are.
  std::size_t find_shares(Index pixel, const float* shares, const float** found) const;

  std::vector<Arrivals> axes_;
  Sweep outermost_;
  Index groups_;
  Index group_channels_;
  Index taps_ = 1;
  Index image_floats_ = 0;
  Index batch_;
  Index pixels_;
  std::vector<float> ones_;
  Pieces tasks_;
};

}  // namespace tindra::kernels
