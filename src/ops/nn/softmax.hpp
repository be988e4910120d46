#pragma once

#include <span>

#include "graph/graph.hpp"

namespace tindra {

// Axes `first` up to, not including, `last`.
struct SoftmaxAxes {
  int first;
  int last;
};

// What Softmax, LogSoftmax or Hardmax normalises together: one axis from opset 13, and before that all from `axis` on.
SoftmaxAxes softmax_axes(const Node& node, int rank);

void softmax_in_place(std::span<double> line);
void log_softmax_in_place(std::span<double> line);

}  // namespace tindra
