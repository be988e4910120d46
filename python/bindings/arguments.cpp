#include "base/error.hpp"
#include "base/text.hpp"
#include "bindings/arrays.hpp"
#include "formats/onnx/read/overrides.hpp"
#include "tools/budget.hpp"
#include "tools/inputs/inputs.hpp"
#include "tools/model_folder.hpp"
#include "tools/model_source.hpp"
#include "tools/parse.hpp"

namespace tindra::python {
namespace {

ModelSource source_from_bytes(const nb::bytes& bytes) {
  const std::shared_ptr<const Py_buffer> view = view_memory(bytes);
  TINDRA_ASSERT(view != nullptr);
  return {{static_cast<const std::byte*>(view->buf), static_cast<std::size_t>(view->len)}, view};
}

NamedTensors to_tensors(const nb::dict& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(to_utf8(name), to_tensor(array, ""));
  return tensors;
}

Overrides::Sizes to_sizes(const nb::dict& given) {
  Overrides::Sizes sizes;
  for (const auto& [name, size] : given) sizes.emplace(to_utf8(name), nb::cast<std::int64_t>(size));
  return sizes;
}

void set_overrides(ModelSource& source, const nb::dict& initializers, const nb::dict& external_initializers,
                   const nb::dict& external_files, nb::handle external_folder, const nb::dict& sizes_by_name,
                   const nb::dict& sizes_by_denotation) {
  source.set_overrides(std::make_shared<const Overrides>(
      Overrides{to_tensors(initializers), to_tensors(external_initializers), to_tensors(external_files),
                to_utf8(external_folder), to_sizes(sizes_by_name), to_sizes(sizes_by_denotation)}));
}

void add_input_tensor(InputOptions& options, nb::handle name, nb::handle value) {
  const std::string key = to_utf8(name);
  const auto describe = [&] { return fmt::format("input '{}'", printable(key)); };
  options.tensors[key] = with_context(describe, [&] { return to_tensor(value, ""); });
}

}  // namespace

void bind_arguments(nb::module_& module) {
  bind_tensor_memory(module);

  nb::class_<ModelSource>(module, "ModelSource")
      .def(nb::init<std::filesystem::path>())
      .def_static("from_bytes", &source_from_bytes)
      .def("set_overrides", &set_overrides);

  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("threads", &SessionOptions::threads)
      .def_rw("backend", &SessionOptions::backend)
      .def_rw("precision", &SessionOptions::precision)
      .def_rw("device", &SessionOptions::device)
      .def_rw("exclude_ops", &SessionOptions::exclude_ops)
      .def_rw("disabled_rules", &SessionOptions::disabled_rules)
      .def_rw("max_batch", &SessionOptions::max_batch)
      .def_rw("memory_limit", &SessionOptions::memory_limit);

  nb::class_<ShapeChoices>(module, "ShapeChoices")
      .def(nb::init<>())
      .def("add_shape", [](ShapeChoices& choices, nb::handle text) { choices.add_shape(to_utf8(text)); })
      .def("add_dimensions", [](ShapeChoices& choices, nb::handle text) { choices.add_dimensions(to_utf8(text)); });

  nb::class_<InputOptions>(module, "InputOptions")
      .def(nb::init<>())
      .def_rw("shapes", &InputOptions::shapes)
      .def_rw("seed", &InputOptions::seed)
      .def("add_file", [](InputOptions& options, nb::handle text) { options.files.push_back(to_utf8(text)); })
      .def("add_tensor", &add_input_tensor, nb::arg(), nb::arg().none());

  using Limit = std::optional<double>;
  nb::class_<Budget>(module, "Budget")
      .def(nb::init<Limit, Limit, Limit>(), nb::arg().none(), nb::arg().none(), nb::arg().none());

  module.def("find_model_file", &find_model_file);
  module.def("parse_byte_count", [](const std::string& text) { return parse_byte_count(text); });
}

}  // namespace tindra::python
