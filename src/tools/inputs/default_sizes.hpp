#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tindra {

// A copy of `graph` that takes `ports`, with a size for each axis that is still dynamic in the required ones, and with
// the shapes that follow from them inferred. The sizes are usual ones for what each axis seems to be, such as a batch
// or the side of a picture: the first of several that the shape rules accept and that keep a run short.
Graph with_default_sizes(const Graph& graph, const std::vector<GraphPort>& ports);

// The axis that counts an input's samples, or -1. It may be of a fixed size.
int batch_axis_of(const DeclaredType& type);

}  // namespace tindra
