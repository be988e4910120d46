#pragma once

#include "tools/quantize/quantize.hpp"

namespace tindra::quantizing {

// Times both models in turns on these inputs or, if they are decoders, on the tokens after a prompt.
SpeedChange compare_speed(const Session& before, const Session& after, const NamedTensors& inputs, bool are_decoders,
                          const QuantizeOptions& options);

}  // namespace tindra::quantizing
