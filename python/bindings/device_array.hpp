#pragma once

#include "bindings/bindings.hpp"
#include "tindra/tensor.hpp"

namespace tindra::python {

// A tensor in a GPU's memory.
struct DeviceArray {
  Tensor tensor;
  int gpu = 0;
};

}  // namespace tindra::python
