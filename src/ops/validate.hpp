#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "graph/graph.hpp"
#include "ops/signature.hpp"

namespace tindra {

// Throws unless every node, in subgraphs too, has a known operator and fits its signature. The unsupported operators
// are listed in one error. Shape rules and reference implementations take for granted that this has passed.
void require_runnable(const Graph& graph);

struct UnsupportedOperator {
  std::string domain;
  std::string name;
  int opset = 0;
  std::int64_t count = 0;
  std::string first_node;
};

// In order of first use.
std::vector<UnsupportedOperator> find_unsupported_operators(const Graph& graph);

std::string to_string(const UnsupportedOperator& op);  // "Foo (domain com.example, opset 1, 3 nodes, the first 'a')"

// Reports each way in which the node's inputs, outputs and attributes break the signature.
void check_signature(const Node& node, const Signature& signature, FunctionRef<void(const std::string&)> report);

// Every live node in the order they were added, each followed by those of its subgraphs.
void for_each_node(const Graph& graph, FunctionRef<void(const Graph&, const Node&)> visit);

}  // namespace tindra
