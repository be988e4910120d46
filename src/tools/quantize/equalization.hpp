#pragma once

#include <vector>

#include "tools/quantize/layers.hpp"
#include "tools/quantize/progress.hpp"
#include "tools/quantize/samples.hpp"

namespace tindra::quantizing {

// Smooths what passes from one static convolution to others, with at most a Relu and a MaxPool between. The divisors
// go into the weights on both sides, so they cost nothing, and the model computes what it did. The values in between
// do change, which their new names tell.
void equalize_channels(Model& model, const std::vector<Layer>& layers, Samples& samples, int threads,
                       const Progress& progress);

}  // namespace tindra::quantizing
