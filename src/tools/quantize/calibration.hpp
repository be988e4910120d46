#pragma once

#include <map>
#include <vector>

#include "tools/quantize/layers.hpp"
#include "tools/quantize/moments.hpp"
#include "tools/quantize/progress.hpp"
#include "tools/quantize/samples.hpp"

namespace tindra::quantizing {

// What the float32 model does on the calibration samples, as far as the layers' smallest forms need to know.
struct Calibration {
  std::map<ValueId, Range> ranges;
  std::map<ValueId, ChannelMoments> convolved;   // The inputs of convolutions.
  std::map<ValueId, ChannelMoments> multiplied;  // Those of products.
  std::map<ValueId, Correlations> correlations;
  std::map<ValueId, std::vector<float>> divisors;  // For the inputs of static products that are smoothed.
  std::map<ValueId, Grid> grids;                   // After any division.
};

Calibration calibrate(const Model& model, const std::vector<Layer>& layers, Samples& samples, int threads,
                      const Progress& progress);

}  // namespace tindra::quantizing
