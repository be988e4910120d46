#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "graph/model.hpp"
#include "ops/registry.hpp"

namespace tindra {

struct ReadOptions {
  // Looked in before ONNX's own operators. A compiled file's prepared graph holds a back end's fused ones.
  std::vector<const OpRegistry*> extra_operators;
};

// The graph as the file has it: Constant nodes are nodes, and an unknown operator is a node without a definition.
// Large weights borrow the mapped file. Nothing is inferred yet.
Model read_onnx(const std::filesystem::path& path, const ReadOptions& options = {});

// Large weights borrow `bytes` and hold on to `owner`. External data is refused, as there is no folder to look in.
Model read_onnx(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const ReadOptions& options = {});

}  // namespace tindra
