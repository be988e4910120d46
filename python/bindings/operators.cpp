#include "bindings/bindings.hpp"
#include "ops/math/random.hpp"
#include "ops/registry.hpp"
#include "ops/signature.hpp"

namespace tindra::python {
namespace {

nb::list operand_list(const Signature::Operands& operands) {
  nb::list list;
  for (const Signature::Operand& operand : operands.list) {
    const bool repeats = operands.is_variadic && &operand == &operands.list.back();
    list.append(nb::make_tuple(to_str(operand.name), operand.is_optional, repeats));
  }
  return list;
}

nb::object default_object(const AttributeValue* value) {
  const auto list_of = [](const auto& items, const auto& convert) {
    nb::list list;
    for (const auto& item : items) list.append(convert(item));
    return list;
  };
  const auto number = [](auto item) { return nb::cast(item); };
  const auto text = [](const std::string& item) { return to_str(item); };
  if (const auto* given = std::get_if<std::int64_t>(value)) return number(*given);
  if (const auto* given = std::get_if<float>(value)) return number(*given);
  if (const auto* given = std::get_if<std::string>(value)) return text(*given);
  if (const auto* given = std::get_if<Ints>(value)) return list_of(*given, number);
  if (const auto* given = std::get_if<Floats>(value)) return list_of(*given, number);
  if (const auto* given = std::get_if<Strings>(value)) return list_of(*given, text);
  return nb::none();
}

nb::dict operator_signatures(int opset, const std::string& domain) {
  nb::dict signatures;
  for (const OpDef& def : onnx_operators().all()) {
    if (onnx_operators().find(domain, def.name, opset) != &def || def.has(kNonStandard)) continue;
    const Signature& signature = signature_of(def, opset);
    nb::dict attributes;
    for (const Signature::AttributeRule& rule : signature.attributes) {
      attributes[to_str(rule.name)] = nb::make_tuple(to_str(name_of(rule.type)), rule.is_required,
                                                     default_object(signature.defaults.find(rule.name)));
    }
    signatures[to_str(def.name)] =
        nb::make_tuple(operand_list(signature.inputs), operand_list(signature.outputs), attributes);
  }
  return signatures;
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("newest_opset", [] { return kNewestOpset; });
  module.def("operator_signatures", operator_signatures, nb::arg(), nb::arg("domain") = "");
  module.def("set_random_seed", set_random_seed);
}

}  // namespace tindra::python
