#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.hpp"

// The tuned back end: float32 arithmetic on the SIMD kernels, and data movement of any type.

namespace tindra::cpu {

std::unique_ptr<Backend> make_backend(std::span<const std::string> disabled_rules);

// The fusions and algorithms that can be switched off.
std::vector<std::string> rule_names();

// The operators that lowering adds to a graph.
const OpRegistry& fused_operators();

}  // namespace tindra::cpu
