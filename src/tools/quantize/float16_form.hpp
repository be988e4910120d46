#pragma once

#include <map>
#include <vector>

#include "tools/quantize/editor.hpp"
#include "tools/quantize/stored_weights.hpp"

namespace tindra::quantizing {

// The nodes whose values leave float16's range, or come within half of its end, each with its largest magnitude.
std::map<NodeId, float> find_overflows(const Graph& graph, const std::vector<Layer>& layers,
                                       const Calibration& calibration);

// Whether the operator has a float16 form, and the node's values neither overflow nor vanish in it.
bool suits_float16(const Graph& graph, const Node& node, const Calibration& calibration);

// Writes the float16 layers, and every node after them that suits it. What follows from sizes, masks and positions
// alone stays float32, as do the model's inputs and outputs.
void write_float16_form(Editor& editor, const std::vector<Layer>& layers, const Forms& forms,
                        const std::vector<const StoredWeights*>& weights, const Calibration& calibration);

}  // namespace tindra::quantizing
