#pragma once

#include <vector>

#include "tools/verify/dataflow.hpp"

namespace tindra {

// For each of `ports`, the place of its counterpart among `others`: by name if every one has a namesake, and otherwise
// by position. Inputs with a default are left out of the counting, and get -1 if they have no namesake.
std::vector<int> match_ports(std::span<const GraphPort> ports, std::span<const GraphPort> others,
                             std::string_view kind);

// In the name of a value whose channels a quantiser has scaled, and which therefore equals none of the original's.
inline constexpr std::string_view kRescaledMark = "_rescaled_by_channel";

// For each value of `model`, the value of `other` that should equal it, or kNone: by name, and then by structure.
// A wrong match is possible, so a difference counts only if it reaches an output.
std::vector<ValueId> match_values(const Dataflow& model, const Dataflow& other);

}  // namespace tindra
