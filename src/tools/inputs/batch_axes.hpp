#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tindra {

// For each of the graph's inputs, the axis that counts its samples, or -1. It may be of a fixed size. Where the names
// of the axes do not tell, a state is taken to follow the batch of the other inputs.
std::vector<int> batch_axes_of(const Graph& graph);

// Gives the axes that `ports` leave open the sizes that the fixed ones imply: the same batch, and the same shape for
// inputs that the graph declares alike. `ports` are the graph's inputs with some more axes fixed.
void share_unnamed_sizes(const Graph& graph, std::vector<GraphPort>& ports);

}  // namespace tindra
