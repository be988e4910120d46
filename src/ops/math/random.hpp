#pragma once

#include <cstdint>

namespace tindra {

// From now on, the operators that have no seed of their own draw numbers that follow from this one and from the order
// in which they run, anywhere in the process.
void set_random_seed(std::uint32_t seed);

}  // namespace tindra
