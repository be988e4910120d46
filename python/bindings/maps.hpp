#pragma once

#include "bindings/bindings.hpp"

// Maps are dicts of Python's own numbers and strings, as in onnxruntime.

namespace tindra::python {

// The types are as in "int64" and "tensor(float)". If they are empty, they follow from the dict.
Tensor to_map(nb::handle dict, std::string_view key_type, std::string_view value_type);

nb::list to_dicts(const MapTable& table);

}  // namespace tindra::python
