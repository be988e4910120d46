#pragma once

#include "graph/model.hpp"
#include "tools/optimize/optimize.hpp"

namespace tindra {

// Runs both models, with no portable rule applied to either, on the same inputs at up to two sizes of the dynamic axes.
// What keeps the original from running becomes a caveat, not an error.
ModelComparison compare_models(const Model& original, const Model& optimized, const OptimizeOptions& options);

}  // namespace tindra
