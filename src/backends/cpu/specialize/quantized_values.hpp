#pragma once

#include <optional>

#include "backends/cpu/specialize/stages.hpp"
#include "fused/rules/claims.hpp"
#include "kernels/byte_grid.hpp"

namespace tindra::cpu {

// What the rules for 8-bit activations ask of a graph. They see only the CPU's own nodes, and those that work on data.
class QuantizedValues {
 public:
  QuantizedValues(const Graph& graph, const OwnNodes& own) : graph_(graph), own_(own), shape_values_(graph) {}

  const Node* producer(ValueId value) const;

  // The grid of the QuantizeLinear that makes these bytes, if it is one constant grid for float32.
  kernels::ByteGrid quantized_to(ValueId bytes) const;

  // The bytes and the grid of the DequantizeLinear that makes these floats, on the same condition.
  struct Source {
    ValueId bytes;
    kernels::ByteGrid grid;
  };
  std::optional<Source> dequantized_from(ValueId floats) const;

 private:
  kernels::ByteGrid grid_of(const Node& node, ValueId bytes, ValueId floats) const;

  const Graph& graph_;
  const OwnNodes& own_;
  fused::ShapeValues shape_values_;
};

// The producer of a value that has just one reader, which the rewrite then takes in. Otherwise null.
const Node* claim_producer(Rewrite& r, const QuantizedValues& values, ValueId value);

// The stages of keep_bytes().
std::vector<Rule> byte_epilogue_rules(const QuantizedValues& values);
std::vector<Rule> byte_chain_rules(const QuantizedValues& values);
std::vector<Rule> lone_conversion_rules(const QuantizedValues& values);

}  // namespace tindra::cpu
