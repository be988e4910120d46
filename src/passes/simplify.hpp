#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "graph/model.hpp"

namespace tindra {

// How often each rule fired, by name.
using RuleCounts = std::map<std::string, std::int64_t, std::less<>>;

struct SimplifyOptions {
  std::vector<std::string> disabled_rules;
  Threads threads;
};

// Infers shapes and applies the portable rules, to subgraphs too. The result is standard ONNX in the model's own opset,
// with every value's info set and no dead code. Inputs with a fallback stay inputs.
RuleCounts simplify(Model& model, const SimplifyOptions& options = {});

}  // namespace tindra
