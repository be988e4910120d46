#pragma once

#include <string>

#include "backends/cuda/nvidia/libraries.hpp"

namespace tindra::cuda {

// Machine code for sm_`architecture`, from the cache on disk or else from NVRTC. `kernels` may use all that
// device_functions.cuh defines.
std::string compile_kernels(const Nvrtc& nvrtc, int architecture, const std::string& kernels);

}  // namespace tindra::cuda
