#pragma once

#include "runtime/bind/plan.hpp"

namespace tindra {

inline constexpr std::string_view kSideBySideRule = "branches-side-by-side";

// Finds the independent branches of a plan without a device that would finish sooner side by side, since their steps
// are too small to fill the threads. It keeps their memory apart, and lays out the arena again.
void plan_side_by_side(Plan& plan, const Graph& graph, const Machinery& machinery);

}  // namespace tindra
