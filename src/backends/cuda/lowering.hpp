#pragma once

#include "backends/backend.hpp"

namespace tindra::cuda {

// Whether lowering has made the node for the CPU, perhaps with its weights packed.
bool is_lowered_for_cpu(const Node& node);

// Fuses as the CPU does, but leaves weights as they are. Whatever the GPU could run, the CPU can therefore run too,
// which is what lets bind cut the graph anywhere and check the GPU's results. Nodes that are excluded or fail
// `has_kernel` are lowered for the CPU alone.
void lower_for_gpu(Graph& graph, const LoweringContext& context, FunctionRef<bool(const Node&)> has_kernel);

}  // namespace tindra::cuda
