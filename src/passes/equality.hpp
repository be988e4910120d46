#pragma once

#include "base/hash_index.hpp"
#include "graph/graph.hpp"

// Finding an earlier constant, node or symbolic value that equals a given one, in constant time. Each find_or_add()
// returns the earlier one, or else remembers its argument and returns that.

namespace tindra {

// Constants are equal if type, shape and bits are. A large one is read beyond its first bytes only if those match
// another's, and is never copied.
class EqualConstants {
 public:
  explicit EqualConstants(const Graph& graph) : graph_(graph) {}

  // If `id` is returned, it must become the constant `tensor` before the next call.
  ValueId find_or_add(ValueId id, const Tensor& tensor);

 private:
  const Graph& graph_;
  HashIndex by_sample_;
  HashIndex by_content_;
};

// Nodes are equal if they apply one operator with equal attributes to the same values.
class EqualNodes {
 public:
  explicit EqualNodes(const Graph& graph) : graph_(graph) {}
  NodeId find_or_add(NodeId id);

 private:
  const Graph& graph_;
  HashIndex index_;
};

// Values whose elements are all known symbolically are equal if those are, however they were computed.
class EqualSymbolicValues {
 public:
  explicit EqualSymbolicValues(const Graph& graph) : graph_(graph) {}
  ValueId find_or_add(ValueId id);

 private:
  const Graph& graph_;
  HashIndex index_;
};

}  // namespace tindra
