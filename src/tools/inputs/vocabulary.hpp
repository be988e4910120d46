#pragma once

#include <random>

#include "graph/graph.hpp"

// Made-up inputs take the categories and words that a model knows. It would refuse or ignore any others.

namespace tindra {

// Keys for an input that holds maps: the vocabulary of a DictVectorizer that reads it, or else the first few numbers.
Tensor keys_for_map(const Graph& graph, const GraphPort& port);

// Replaces each element of an input that reaches an encoder by one of the encoder's keys. Returns whether there was
// one. The graph must be inferred for the tensor's shape.
bool use_known_categories(const Graph& graph, ValueId input, Tensor& tensor, std::mt19937_64& random);

}  // namespace tindra
