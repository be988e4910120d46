#pragma once

#include "runtime/bind/program.hpp"

namespace tindra {

// Fuses the graph and its subgraphs once, assigns each node to a back end, and lets each back end specialise its own.
void lower(Graph& graph, const Machinery& machinery, const RewriteOptions& options);

// The same, but it defers none of the graph's own nodes (deferral.hpp).
void lower_in_place(Graph& graph, const Machinery& machinery, const RewriteOptions& options);

inline constexpr std::string_view kDeferralRule = "defer-open-ranks";

}  // namespace tindra
