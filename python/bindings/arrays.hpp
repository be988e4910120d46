#pragma once

#include <memory>
#include <string_view>

#include "bindings/bindings.hpp"
#include "tindra/tensor.hpp"

namespace tindra::python {

// Borrows the array's memory where its layout allows. `onnx_type`, such as "seq(tensor(int64))", says how to read a
// list, a number or None; an array keeps its own type. It may be empty if the type is not known.
Tensor to_tensor(nb::handle value, std::string_view onnx_type);

// An array that shares the tensor's elements. A sequence becomes a list, and an optional its item or None.
nb::object to_python(Tensor tensor);

// The object's memory, kept alive by the result. Null if it has none to show, or none in row-major order.
std::shared_ptr<const Py_buffer> view_memory(nb::handle object);

// Registers the type that keeps an output array's memory alive.
void bind_tensor_memory(nb::module_& module);

}  // namespace tindra::python
