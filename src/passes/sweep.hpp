#pragma once

#include <array>
#include <string_view>

#include "passes/folding.hpp"
#include "passes/rewriter.hpp"

// One pass over a graph in running order that merges, infers and folds. A node is compared with the earlier ones before
// anything is inferred, so the duplicates that make up most of a large export cost one hash look-up each.

namespace tindra {

// What a sweep does, each under the name of a rule.
enum SweepStep : std::uint8_t {
  kMergeConstants,
  kMergeNodes,
  kMergeShapes,
  kFoldConstants,
  kRemoveIdentity,
  kInlineIf,
  kStandardize,
  kExpand,
};
inline constexpr std::array<std::string_view, 8> kSweepStepNames = {
    "merge-equal-constants", "merge-equal-nodes", "merge-equal-shapes", "fold-constants",
    "remove-identity",       "inline-if",         "standardize",        "expand-contrib"};

enum class SweepMode : std::uint8_t {
  kInfer,          // Throws if a node that the outputs need fails its shape rule.
  kInferSubgraph,  // Leaves such a node's outputs unknown, as the subgraph may never run.
  kTidy,           // For a graph that is inferred already.
};

// Which of onnxruntime's operators become standard ones, where the target's opset allows.
enum class Expanding : std::uint8_t { kNothing, kFusions, kEverything };

struct SweepContext {
  const RewriteOptions& options;
  ConstantFolder& folder;
  RuleCounts& counts;
  FunctionRef<void(Graph&)> simplify_subgraph;
  Expanding expanding = Expanding::kNothing;
};

// Ends by removing dead code. Returns whether any step fired.
bool sweep(Graph& graph, SweepMode mode, const SweepContext& context);

}  // namespace tindra
