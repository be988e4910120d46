#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bindings/arrays.hpp"
#include "tools/model_source.hpp"

namespace tindra::python {
namespace {

std::string_view input_type_of(const Session& session, std::string_view name) {
  for (const std::vector<Port>* ports : {&session.inputs(), &session.optional_inputs()}) {
    const auto port = std::ranges::find(*ports, name, &Port::name);
    if (port != ports->end()) return port->onnx_type;
  }
  return {};  // The run will say that there is no such input.
}

NamedTensors to_feed(const Session& session, nb::handle feed) {
  TINDRA_REQUIRE(PyDict_Check(feed.ptr()) || nb::hasattr(feed, "keys"), kInvalidArgument,
                 "input_feed must map names to arrays, but is {}", nb::inst_name(feed).c_str());
  NamedTensors tensors;
  // A copy, since converting a value may run code that changes the original.
  const nb::dict items;
  if (PyDict_Update(items.ptr(), feed.ptr()) != 0) throw nb::python_error();
  for (const auto& item : items) {
    std::string name = to_utf8(item.first);
    const auto describe = [&] { return fmt::format("input '{}'", printable(name)); };
    Tensor tensor = with_context(describe, [&] { return to_tensor(item.second, input_type_of(session, name)); });
    tensors.emplace(std::move(name), std::move(tensor));
  }
  return tensors;
}

// Empty for all of them.
std::vector<std::size_t> select_outputs(const Session& session, nb::handle names) {
  std::vector<std::size_t> selected;
  if (names.is_none()) return selected;
  TINDRA_REQUIRE(!PyUnicode_Check(names.ptr()) && !PyDict_Check(names.ptr()), kInvalidArgument,
                 "output_names must be a list of names, or None for all, but is {}", nb::inst_name(names).c_str());
  const std::vector<Port>& outputs = session.outputs();
  for (const nb::handle item : names) {
    const std::string name = to_utf8(item);
    const auto port = std::ranges::find(outputs, name, &Port::name);
    TINDRA_REQUIRE(port != outputs.end(), kInvalidArgument, "the model has no output named '{}'. It gives {}",
                   printable(name), join(outputs, ", ", [](const Port& p) { return "'" + printable(p.name) + "'"; }));
    selected.push_back(static_cast<std::size_t>(port - outputs.begin()));
  }
  return selected;
}

nb::list run_session(const Session& session, nb::handle output_names, nb::handle feed) {
  const std::vector<std::size_t> selected = select_outputs(session, output_names);
  const NamedTensors inputs = to_feed(session, feed);
  std::vector<Tensor> outputs = without_gil([&] { return session.run(inputs); });
  nb::list arrays;
  if (selected.empty()) {
    for (Tensor& output : outputs) arrays.append(to_python(std::move(output)));
  }
  for (const std::size_t index : selected) arrays.append(to_python(outputs[index]));
  return arrays;
}

nb::list describe_ports(const std::vector<Port>& ports) {
  nb::list described;
  for (const Port& port : ports) {
    nb::list shape;
    // As in onnxruntime, a sequence does not show its items' shape.
    const bool has_shape = port.shape && port.onnx_type.find("seq(") == std::string::npos;
    for (const Dimension& axis : has_shape ? *port.shape : std::vector<Dimension>()) {
      if (axis.size || axis.name.empty()) {
        shape.append(axis.size);
      } else {
        shape.append(to_str(axis.name));
      }
    }
    described.append(nb::make_tuple(to_str(port.name), port.onnx_type, shape));
  }
  return described;
}

nb::dict describe_metadata(const Session& session) {
  const ModelMetadata& metadata = session.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  nb::dict fields;
  fields["producer_name"] = to_str(metadata.producer_name);
  fields["graph_name"] = to_str(metadata.graph_name);
  fields["domain"] = to_str(metadata.domain);
  fields["description"] = to_str(metadata.description);
  fields["graph_description"] = to_str(metadata.graph_description);
  fields["version"] = metadata.model_version;
  fields["custom_metadata_map"] = properties;
  return fields;
}

nb::list session_warnings(const Session& session) {
  nb::list warnings;
  for (const std::string& warning : session.warnings()) warnings.append(to_str(printable(warning)));
  return warnings;
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("open",
                  [](const ModelSource& model, const SessionOptions& options) {
                    return without_gil([&] { return model.open(options); });
                  })
      .def("run", &run_session, nb::arg().none(), nb::arg().none())
      .def("inputs", [](const Session& session) { return describe_ports(session.inputs()); })
      .def("optional_inputs", [](const Session& session) { return describe_ports(session.optional_inputs()); })
      .def("outputs", [](const Session& session) { return describe_ports(session.outputs()); })
      .def("metadata", &describe_metadata)
      .def("warnings", &session_warnings);
}

}  // namespace tindra::python
