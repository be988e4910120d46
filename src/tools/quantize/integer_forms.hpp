#pragma once

#include <vector>

#include "tools/quantize/editor.hpp"
#include "tools/quantize/stored_weights.hpp"

namespace tindra::quantizing {

// Writes the layers that have an 8-bit or 4-bit form. `weights` has each one's in that form.
void write_integer_forms(Editor& editor, const std::vector<Layer>& layers, const Forms& forms,
                         const std::vector<const StoredWeights*>& weights, const Calibration& calibration);

}  // namespace tindra::quantizing
