#include "bindings/maps.hpp"

#include "base/error.hpp"
#include "bindings/arrays.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::python {
namespace {

nb::object stolen_or_raise(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

std::vector<nb::object> python_elements(const Tensor& tensor) {
  std::vector<nb::object> elements;
  elements.reserve(tensor.size());
  if (tensor.type() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) elements.push_back(to_str(text));
  } else if (is_float(tensor.type())) {
    for (const double real : to_doubles(tensor)) elements.push_back(stolen_or_raise(PyFloat_FromDouble(real)));
  } else {
    for (const std::int64_t whole : to_int64s(tensor)) elements.push_back(stolen_or_raise(PyLong_FromLongLong(whole)));
  }
  return elements;
}

}  // namespace

Tensor to_map(nb::handle dict, std::string_view key_type, std::string_view value_type) {
  TINDRA_REQUIRE(PyDict_Check(dict.ptr()), kInvalidArgument, "the model takes a map, so give a dict, not {}",
                 nb::inst_name(dict).c_str());
  const nb::object keys = stolen_or_raise(PyDict_Keys(dict.ptr()));
  const nb::object values = stolen_or_raise(PyDict_Values(dict.ptr()));
  return Tensor::map(
      with_context([] { return std::string("its keys"); },
                   [&] { return to_tensor(keys, fmt::format("tensor({})", key_type)); }),
      with_context([] { return std::string("its values"); }, [&] { return to_tensor(values, value_type); }));
}

nb::list to_dicts(const MapTable& table) {
  const std::vector<nb::object> keys = python_elements(table.keys);
  const std::vector<nb::object> values = python_elements(table.values);
  nb::list dicts;
  nb::object previous = nb::dict();
  auto value = values.begin();
  for (std::int64_t row = 0; row < table.values.shape()[0]; ++row) {
    // A copy already has the keys, and so never grows.
    previous = stolen_or_raise(PyDict_Copy(previous.ptr()));
    for (const nb::object& key : keys) {
      if (PyDict_SetItem(previous.ptr(), key.ptr(), (value++)->ptr()) != 0) throw nb::python_error();
    }
    dicts.append(previous);
  }
  return dicts;
}

}  // namespace tindra::python
