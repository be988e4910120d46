#pragma once

#include <span>
#include <vector>

#include "tools/quantize/layers.hpp"
#include "tools/quantize/moments.hpp"

namespace tindra::quantizing {

// A few channels of an activation can be far larger than the rest, and leave those only a few steps of the one grid
// that all share. Dividing each channel, and multiplying its weights to match, evens that out, as SmoothQuant does.
// This gives the divisors with the least expected error in the layers that read the input, or none if they gain little.
std::vector<float> choose_divisors(const ChannelMoments& input, const Graph& graph,
                                   std::span<const Layer* const> readers);

}  // namespace tindra::quantizing
