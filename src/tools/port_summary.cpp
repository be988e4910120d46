#include "tools/port_summary.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "runtime/run/inputs.hpp"
#include "tools/table.hpp"

namespace tindra {
namespace {

std::string port_type_name(const DeclaredType& type) {
  std::string name(name_of(type.element));
  if (type.has_map()) name = fmt::format("{},{}", name_of(type.key), name);
  for (std::size_t i = type.containers.size(); i-- > 0;)
    name = fmt::format("{}({})", name_of(type.containers[i]), name);
  return name;
}

Json port_shape_json(const DeclaredType& type) {
  if (!type.has_shape) return nullptr;
  Json shape = Json::array();
  for (const DeclaredType::Axis& axis : type.shape) {
    if (axis.size >= 0) {
      shape.push_back(axis.size);
    } else {
      shape.push_back(axis.name.empty() ? Json() : Json(axis.name));
    }
  }
  return shape;
}

}  // namespace

std::string ports_text(std::span<const GraphPort> inputs, std::span<const GraphPort> outputs) {
  Table table("lll");
  for (const GraphPort& port : inputs) {
    table.add_row({"input", port.name, to_string(port.type) + (port.fallback ? ", has a default" : "")});
  }
  for (const GraphPort& port : outputs) table.add_row({"output", port.name, to_string(port.type)});
  return table.text();
}

Json ports_json(std::span<const GraphPort> ports) {
  Json list = Json::array();
  for (const GraphPort& port : ports) {
    list.push_back({{"name", port.name}, {"type", port_type_name(port.type)}, {"shape", port_shape_json(port.type)}});
    if (port.fallback) list.back()["has_default"] = true;
  }
  return list;
}

}  // namespace tindra
