#pragma once

#include <string>
#include <vector>

#include "passes/rewriter.hpp"

namespace tindra::fused {

struct FusionOptions {
  RewriteOptions rewrite;

  // Whether nodes that are excluded from the first back end are fused too, among themselves, for the next one.
  bool fuses_excluded = false;

  // Whether the first back end appends to caches and multiplies narrow weights as they are. If not, plain attention
  // keeps its Concat, and float16 or dequantised weights become float32.
  bool has_decoder_kernels = false;

  // Whether it computes on 8-bit activations. Then a product between DequantizeLinear nodes multiplies the integers.
  // If not, quantised activations stay in float32, rounded to the values that 8 bits can hold.
  bool has_byte_kernels = false;
};

// Replaces ONNX's nodes by fused operators, the same for every back end. The graph must be inferred and have no dead
// code, and stays so. Subgraphs are not entered.
void fuse(Graph& graph, const FusionOptions& options);

std::vector<std::string> fusion_rule_names();

}  // namespace tindra::fused
