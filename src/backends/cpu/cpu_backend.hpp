#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.hpp"

// The tuned back end: float32 arithmetic on the SIMD kernels, and data movement of any type.

namespace tindra::cpu {

std::unique_ptr<Backend> make_backend(std::span<const std::string> disabled_rules);

// All of lowering but the packing of weights. The cuda back end runs the same fused operators.
void fuse(Graph& graph, const LoweringContext& context);

// The fusions and algorithms that can be switched off.
std::vector<std::string> rule_names();

// The operators that lowering adds to a graph.
const OpRegistry& fused_operators();

}  // namespace tindra::cpu
