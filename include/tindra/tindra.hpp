#pragma once

// Tindra's C++ API: open a Session and run it on Tensors.

#include "tindra/error.hpp"
#include "tindra/session.hpp"
#include "tindra/tensor.hpp"

namespace tindra {

TINDRA_API const char* version();

}  // namespace tindra
