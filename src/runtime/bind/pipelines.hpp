#pragma once

#include "runtime/bind/plan.hpp"

namespace tindra {

inline constexpr std::string_view kStripRule = "depth-first";
inline constexpr std::string_view kBandRule = "bands";

// Lays out the arena of a plan without a device, after choosing which of its steps run as pipelines: as teams where
// the arena would be very large or break the memory limit, and by strips where that keeps data in the cache.
void plan_pipelines(Plan& plan, const Machinery& machinery);

// Smaller arenas cost little, and the largest caches may hold them.
inline constexpr Index kMostWholeBytes = Index{128} << 20U;

// `room` is the most that the arena may take. This may change the order of the steps.
std::vector<Pipeline> find_teams(Plan& plan, Index threads, Index room);

// Among the steps that are in no pipeline yet.
std::vector<Pipeline> find_strips(const Plan& plan, Index threads);

}  // namespace tindra
