#pragma once

#include <span>
#include <vector>

#include "ops/registry.hpp"
#include "runtime/bind/program.hpp"

// Fusion and packing need ranks, and some values have none at load: an input that declares no shape, the result of an
// If whose branches differ, an item of a sequence. The nodes that depend on one are set aside in regions. Each region
// is the body of an internal node, and is prepared like a model once a run shows the ranks that enter it.

namespace tindra {

const OpRegistry& deferral_operators();
bool is_deferred(const Node& node);
inline const Graph& region_of(const Node& deferred) { return deferred.attributes.get_graph("body"); }

// The graph must be inferred. `opset` is the model's.
void defer_open_nodes(Graph& graph, int opset);

// It has a type and a shape, and its elements are never read: an input for a region that is only looked at.
Tensor placeholder(DType type, Shape shape);

// Removes dead code, inside regions too.
void remove_dead_code_with_regions(Graph& graph);

// What a region may take for granted of these inputs.
std::vector<DeclaredType> region_input_types(const Node& deferred, std::span<const Tensor> inputs);

// The region for inputs of those types, lowered and compacted.
Graph prepare_region(const Node& deferred, std::span<const DeclaredType> types, const Machinery& machinery);

}  // namespace tindra
