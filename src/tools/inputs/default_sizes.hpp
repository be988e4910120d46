#pragma once

#include <vector>

#include "graph/graph.hpp"
#include "tindra/session.hpp"

namespace tindra {

// A copy of `graph` that takes `ports`, with a size for each axis that is still dynamic in the required ones, and with
// the shapes that follow from them inferred. The sizes are usual ones for what each axis seems to be, such as a batch
// or the side of a picture: the first of several that the shape rules accept and that keep a run short.
// Settings and the small tensors among those `given` count as constants, and each If that they decide is inlined.
Graph with_default_sizes(const Graph& graph, const std::vector<GraphPort>& ports, const NamedTensors& given = {});

}  // namespace tindra
