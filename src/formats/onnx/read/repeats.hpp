#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/hash_index.hpp"
#include "formats/onnx/wire.hpp"
#include "graph/graph.hpp"

namespace tindra {

// Finds the nodes of a file that say what an earlier one says, before their attributes are decoded.
class RepeatedNodes {
 public:
  explicit RepeatedNodes(const Graph& graph) : graph_(graph) {}

  // The graph's node that has this operator, these inputs and these very bytes for attributes, if it must give the
  // same results. Otherwise kNone, and the node must be the next that the graph gets.
  NodeId find_or_add(const OpType& op, std::span<const ValueId> inputs, std::size_t output_count,
                     std::span<const Message> attributes);

 private:
  struct Entry {
    std::size_t key_start;
    std::size_t key_size;
    NodeId node;
  };

  const Graph& graph_;
  std::string keys_;
  std::vector<Entry> entries_;
  HashIndex index_;
};

}  // namespace tindra
