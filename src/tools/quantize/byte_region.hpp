#pragma once

#include <map>
#include <set>
#include <vector>

#include "tools/quantize/layers.hpp"
#include "tools/quantize/ranges.hpp"

namespace tindra::quantizing {

// Where activations are 8-bit: at the static layers, and at the pools, sums and joins that lie between them. With fewer
// static layers, the region is a part of what it is with more.
struct ByteRegion {
  std::vector<NodeId> readers;  // The nodes that read bytes, in running order.

  // What is rounded as soon as it is made, for all its readers. Any other value is rounded only for those above.
  std::set<ValueId> made;
};

ByteRegion find_byte_region(const Graph& graph, const std::vector<Layer>& layers, const Forms& forms);

// How many of a reader's first inputs are activations.
int activation_count(const Node& reader);

// Gives a node that only moves values one grid on both sides, so that it rounds nothing again.
void share_grids(const Graph& graph, const ByteRegion& region, std::map<ValueId, Grid>& grids);

// onnxruntime's 8-bit AveragePool takes no dilations, and counts the padding of an overhanging window differently.
bool needs_float_pool(const Node& node);

}  // namespace tindra::quantizing
