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

// Writes the float16 layers, and every node after them that suits it. The model's inputs and outputs stay float32,
// and so does what follows from masks and positions alone, or from a float32 input with no layer between.
void write_float16_form(Editor& editor, const std::vector<Layer>& layers, const Forms& forms,
                        const std::vector<const StoredWeights*>& weights, const Calibration& calibration);

}  // namespace tindra::quantizing
