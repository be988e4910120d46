#pragma once

#include <span>

#include "formats/sound/sound.hpp"
#include "graph/graph.hpp"
#include "tools/inputs/inputs.hpp"

namespace tindra {

// Makes `sound` the input `port`, at the rate that the model's metadata states or that its input for the rate was
// given. If such an input is among `ports` and lacks a tensor, it gets the sound's rate.
void give_sound(const Sound& sound, const GraphPort& port, std::span<const GraphPort> ports,
                const ModelMetadata& metadata, Inputs& inputs);

// Gives an input for the rate, if it lacks a tensor, the rate that the model's metadata states.
void give_stated_rate(std::span<const GraphPort> ports, const ModelMetadata& metadata, Inputs& inputs);

}  // namespace tindra
