#pragma once

#include "runtime/bind/plan.hpp"

namespace tindra {

inline constexpr std::string_view kStripRule = "depth-first";
inline constexpr std::string_view kBandRule = "bands";

// Lays out the arena of a plan without a device, after choosing which of its steps run as pipelines: as teams where
// the arena would be very large or break the memory limit, and by strips where that keeps data in the cache.
void plan_pipelines(Plan& plan, const Machinery& machinery);

}  // namespace tindra
