#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/model.hpp"
#include "ops/registry.hpp"

namespace tindra {

struct Overrides;

// A rule of ONNX that a model breaks.
struct Problem {
  std::string node;  // Its name or first output, as the file has it. Empty if the problem is not one node's.
  std::string op;
  std::string message;
  bool tolerated = false;  // The model can still mean only one thing, so it loads.
};

inline constexpr std::size_t kMaxProblems = 100'000;

struct ReadOptions {
  // Looked in before ONNX's own operators. A compiled file's prepared graph holds a back end's fused ones.
  std::vector<const OpRegistry*> extra_operators;

  // If set, every broken rule is listed here and reading goes on; only a damaged file or a limit still throws. The
  // graph may then have values that nothing makes, and a node that could not be read in full has no definition.
  std::vector<Problem>* problems = nullptr;

  // Each reads only the first of the main graph's small nodes that are equal byte for byte and have the same inputs:
  // the one of Constant nodes, and the other of the rest. Seven in eight nodes of a large export can be such repeats,
  // which loading would only merge. Neither applies while problems are listed.
  bool merge_constants = false;
  bool merge_nodes = false;

  bool skip_declared_types = false;  // Of intermediate values. Only the tools look at them.

  std::shared_ptr<const Overrides> overrides;  // May be null.
};

// The graph as the file has it: Constant nodes are nodes, and an unknown operator is a node without a definition.
// Calls of the model's own functions are inlined, and so are onnxruntime's own quantised operators.
// Large weights borrow the mapped file. Nothing is inferred yet.
Model read_onnx(const std::filesystem::path& path, const ReadOptions& options = {});

// Large weights borrow `bytes` and hold on to `owner`; without an owner they are copied. External data is refused, as
// there is no folder to look in.
Model read_onnx(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const ReadOptions& options = {});

}  // namespace tindra
