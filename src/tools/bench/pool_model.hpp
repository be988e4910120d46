#pragma once

#include <span>

#include "tools/bench/task_recording.hpp"

// How long the pool would take over recorded tasks if every thread had a core. It follows the pool's own rules
// (base/task_sharing.hpp), and takes each task to last as long as it did alone.

namespace tindra {

// For a cache line to pass from one core to another.
inline constexpr double kLineTransferSeconds = 100e-9;

double simulate_job(std::span<const double> tasks, int threads);
double simulate_recording(const Recording& recording);

}  // namespace tindra
