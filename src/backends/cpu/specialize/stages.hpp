#pragma once

#include <functional>
#include <vector>

#include "backends/backend.hpp"
#include "fused/epilogue.hpp"

// What the CPU makes of the nodes that are assigned to it, in the order in which it does so.

namespace tindra::cpu {

class NarrowWeightStore;

inline constexpr std::string_view kHalveRule = "halve-weights";
inline constexpr std::string_view kByteRule = "byte-activations";

using Condition = std::function<bool(const Match&)>;

// `is_own` holds for a node of the CPU's that works on data.
std::vector<Rule> recurrent_rules(const Condition& is_own);
std::vector<Rule> phase_rules(const Condition& is_own);
std::vector<Rule> classical_rules(const Condition& is_own);
void pack_byte_weights(Graph& graph, const OwnNodes& own, const Threads& threads);
void keep_bytes(Graph& graph, const OwnNodes& own, const RewriteOptions& options);
void pack_narrow_weights(Graph& graph, const OwnNodes& own, const RewriteOptions& options, NarrowWeightStore& store);
void pack_weights(Graph& graph, const OwnNodes& own, const Threads& threads);
void fold_weight_views(Graph& graph, const OwnNodes& own, const Threads& threads);
std::vector<Rule> prologue_rules();

// The new node takes over the old one's output, name and history.
void replace_node(Graph& graph, NodeId id, fused::NodeParts parts);

// For a rule that splits a convolution up: its epilogue as a node of its own, on `image`.
ValueId add_epilogue(Rewrite& r, ValueId image, const fused::Epilogue& epilogue);

}  // namespace tindra::cpu
