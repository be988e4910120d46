#pragma once

#include <span>
#include <vector>

#include "tools/quantize/moments.hpp"

namespace tindra::quantizing {

// A few channels of a transformer's activations are far larger than the rest, and leave those only a few steps of the
// one grid that all share. Dividing each channel, and multiplying its weights to match, evens that out, as SmoothQuant
// does. This gives the divisors with the least expected error in the products that read the input, whose weights are
// [columns, depth]. It gives none if they would not repay the pass over the input.
std::vector<float> choose_divisors(const ChannelMoments& input, std::span<const Tensor> weights);

}  // namespace tindra::quantizing
