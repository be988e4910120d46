#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/window.hpp"
#include "kernels/simd/byte_products.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// Depthwise convolution of channels-last bytes by byte instructions, where the processor and the weights allow. Its
// lines are the rows of the output.
class ByteDepthwise {
 public:
  // `whole_numbers` are the weights as ByteWindow takes them. They are packed into `words`, which run() needs.
  static std::optional<ByteDepthwise> of(const ImageSweep& sweep, Index channels, const float* whole_numbers,
                                         std::vector<std::int32_t>& words);

  Demand demand() const;
  void run(const Workspace& workspace, const GridRows& in, const std::int32_t* words,
           const SumsEpilogue& epilogue) const;

 private:
  ByteDepthwise(const ImageSweep& sweep, Index channels, ByteDot dot);

  Index pitch() const { return round_up(channels_, kMaxLanes); }
  Index sums_floats() const;

  ImageSweep sweep_;
  Index channels_;
  ByteDot dot_;
  Index lines_;  // Of the window, in whole words.
  Pieces columns_;
  Pieces bands_;
  Pieces tasks_;  // Of the pieces of columns of all output rows.
};

}  // namespace tindra::kernels
