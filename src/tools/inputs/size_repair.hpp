#pragma once

#include <span>

#include "tools/inputs/size_trial.hpp"

namespace tindra {

// Searches for sizes that work, starting from a trial that fails. Only the axes that `open` leaves dynamic change.
// A state or a cache must have the very sizes that its layer implies, and these show in the node that fails: so each
// step tries that node's numbers on the inputs that reach it, until the failure moves on. Absent if that leads nowhere.
std::optional<SizeTrial> repair_sizes(SizeTrials& trials, std::span<const GraphPort> open, const SizeTrial& failed);

}  // namespace tindra
