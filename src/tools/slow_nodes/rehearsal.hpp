#pragma once

#include <vector>

#include "runtime/bind/program.hpp"
#include "tools/slow_nodes/slow_nodes.hpp"

namespace tindra {

struct Rehearsal {
  std::vector<SlowNode> on_reference;  // However light.
  double operations = 0;               // Of all nodes.
  std::int64_t unsized_layers = 0;     // Products, convolutions and the like that could not be offered.
};

// Goes through a prepared graph and its subgraphs as a run would, with shapes in the place of tensors. A plan ends
// where data decides a size. This goes on with a made-up one, and enters each branch that data may choose.
Rehearsal rehearse(const Graph& prepared, std::vector<TensorInfo> inputs, const Machinery& machinery);

}  // namespace tindra
