#pragma once

#include "graph/graph.hpp"

namespace tindra {

// Corrects the declared sizes that inference contradicts. Dynamic axes keep their names unless `fix_dynamic_axes`.
void update_output_shapes(Graph& graph, bool fix_dynamic_axes);

}  // namespace tindra
