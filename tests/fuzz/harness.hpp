#pragma once

#include <cstddef>
#include <span>

#include "tindra/session.hpp"

namespace tindra::fuzzing {

// Each target defines it. An Error or running out of memory is a fair answer to bad input. Anything else is a finding.
void try_input(std::span<const std::byte> input);

inline const SessionOptions kOptions = {.threads = 1, .memory_limit = std::size_t{4} << 20U};

// On small made-up inputs, at two sizes of the dynamic axes.
void run_twice(const Session& session);

}  // namespace tindra::fuzzing
