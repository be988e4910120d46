#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "tindra/session.hpp"

namespace tindra {

// What the shape rules say of one choice of the inputs' sizes.
struct SizeTrial {
  enum class Verdict : std::uint8_t {
    kFails,
    kMayFail,  // In a subgraph that only some data enters.
    kWorks,
  };

  Graph graph;  // With the inputs tried and with what could be inferred. Each If that they decide is inlined.
  Verdict verdict = Verdict::kWorks;
  double flops = 0;
  bool has_unsized_work = false;  // Data decides the size of some layer, so `flops` leaves it out.

  // Of the first node that fails.
  std::int64_t nodes_before = 0;
  std::vector<Shape> operand_shapes;
  std::vector<std::int64_t> numbers;  // Its attributes that are whole numbers.
  std::vector<std::size_t> suspects;  // The positions of the inputs that reach it, the nearest first.
};

// Tries sizes on a graph, and keeps count of the work.
class SizeTrials {
 public:
  // `values` are those of small inputs, by which an If may choose its branch.
  SizeTrials(const Graph& graph, NamedTensors values, bool enters_subgraphs)
      : graph_(graph), values_(std::move(values)), enters_subgraphs_(enters_subgraphs) {}

  SizeTrial run(std::vector<GraphPort> ports);

  bool has_run_long() const;  // For about a second.

 private:
  const Graph& graph_;
  NamedTensors values_;
  bool enters_subgraphs_;
  std::size_t work_ = 0;
};

}  // namespace tindra
