#pragma once

#include "graph/graph.hpp"

namespace tindra {

// PyTorch exports atan2(y, x) in a form that gives -pi where y is 0 and x is negative, though its own answer is +pi.
// That is no corner case for the phase of a real signal's spectrum, whose first and last bins always have a y of 0.
// This gives such phases the value that the model was trained with. It changes the graph's meaning, so whatever serves
// as an oracle for a simplified graph must have been through it too. Nothing need be inferred.
void restore_phases_of_spectra(Graph& graph);

}  // namespace tindra
